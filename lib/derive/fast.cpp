#include "derive/fast.hpp"

#include <fmt/ranges.h>

#include "families/forms.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"

namespace harmonium::detail {

template <typename Describe>
CompiledFunction& FastPath::compiled(std::string_view name, const Describe& describe,
                                     const std::vector<PooledSquares>& pooled) {
  if (const auto known = plan_.compiled.find(name); known != plan_.compiled.end()) return *known->second;
  const Unrecorded unrecorded;
  const Differentiating outside_inference;
  const auto [inputs, outputs] = describe();
  Replacements replacements;
  for (const auto& squares : pooled)
    replacements.insert(pooled_replacement(*plan_.program, squares, plan_.v, constants_));
  return *plan_.compiled
              .emplace(name, std::make_shared<CompiledFunction>(plan_.program, inputs, outputs, replacements,
                                                                is_host(constants_.options.device())))
              .first->second;
}

template <typename Describe>
std::vector<Tensor> FastPath::run(std::string name, const Posterior& posterior,
                                  const std::vector<Tensor>& inputs, const Describe& describe,
                                  std::vector<PooledSquares> pooled) {
  std::erase_if(pooled,
                [&](const PooledSquares& squares) { return !pays(squares, inputs.front(), constants_); });
  for (const auto& squares : pooled)
    name += fmt::format(", with %{} by pooled squares", squares.gram.node->id);
  const auto with_requirements = [&] {
    Signature signature = describe();
    for (const auto& requirement : posterior.requirements)
      signature.second.push_back({.value = requirement.value, .detached = true});
    return signature;
  };
  auto outputs = compiled(name, with_requirements, pooled)(constants_, inputs);
  const auto count = outputs.size() - posterior.requirements.size();
  for (size_t i = count; const auto& requirement : posterior.requirements) requirement.check(outputs[i++]);
  outputs.resize(count);
  return outputs;
}

Evaluator FastPath::at(const Tensor& v) {
  Evaluator evaluate(constants_, v.size(0));
  evaluate.set(plan_.v, v);
  return evaluate;
}

Marginal FastPath::separated(bool of_hidden, const Tensor& given, bool with_rest) {
  const auto& separation = (of_hidden ? plan_.hidden() : plan_.visible()).required();
  const auto describe = [&] {
    Signature signature{of_hidden ? std::vector{plan_.v} : hidden_inputs(), {}};
    for (const auto& block : separation.natural) {
      for (const auto& eta : block)
        signature.second.push_back(&eta == block.data() ? per_row(eta, false) : Output{eta});
    }
    if (with_rest) signature.second.push_back(per_row(separation.rest));
    return signature;
  };
  const auto name = std::string(of_hidden ? "p(h|v)" : "p(v|h)") + (with_rest ? " and the rest of E" : "");
  const auto outputs =
      compiled(name, describe)(constants_, of_hidden ? std::vector{given} : hidden_blocks(given));
  Marginal marginal{with_rest ? outputs.back() : Tensor(), {}};
  for (auto next = outputs.begin(); const auto& block : separation.natural) {
    marginal.natural.emplace_back(next, next + std::ssize(block));
    next += std::ssize(block);
  }
  return marginal;
}

std::optional<JointTerms> FastPath::joint_terms(const Tensor& v) {
  if (!plan_.order) {
    const auto describe = [&] {
      const auto& [rest, unary, pairs] = plan_.tree_tables().required();
      return Signature{{plan_.v}, {per_row(rest), per_row(-1 * unary, false), {-1 * pairs}}};
    };
    const auto tables = compiled("the tables of the tree", describe)(constants_, {v});
    return JointTerms{.base = tables[0], .table = tables[1], .natural = {}, .pairs = tables[2]};
  }
  if (!plan_.hidden().path) return std::nullopt;
  auto evaluate = at(v);
  const auto& joint = plan_.hidden().path.value();
  const auto in_states = [&](size_t i, double sign, bool may_be_shared) {
    const auto& first = joint.natural.front()[i];
    if (may_be_shared && first.is_constant() &&
        std::ranges::all_of(joint.natural, [&](const auto& state) { return state[i] == first; }))
      return evaluate(sign * first).unsqueeze(0);
    std::vector<Tensor> values;
    for (const auto& state : joint.natural) values.push_back(evaluate.rows(sign * state[i]));
    return torch::stack(values, 1);
  };
  JointTerms terms{evaluate.rows(joint.rest).squeeze(1), in_states(0, -1, false), Natural(plan_.h.size())};
  const auto& gaussians = plan_.order->gaussians;
  const auto size = gaussians ? gaussians->size : 0;
  std::vector<Tensor> field(size), precision(size * size);
  for (size_t n = 1; n < plan_.statistics.size(); ++n) {
    const auto [kind, i, j] = plan_.statistics[n];
    if (kind == JointStatistic::Kind::independent) {
      terms.natural[i].push_back(in_states(n, 1, j > 0));
    } else if (j == size) {
      field[i] = in_states(n, 1, false);
    } else {
      precision[i * size + j] = precision[j * size + i] = in_states(n, i == j ? -2 : -1, true);
    }
  }
  if (!gaussians) return terms;
  const auto by_group = [&](const std::vector<Tensor>& entries) {
    return gaussians->groups.gather(torch::stack(torch::broadcast_tensors(entries), 2)).mT();
  };
  terms.field = by_group(field);
  terms.precision = by_group(precision).unflatten(3, {size, size});
  return terms;
}

// Without hidden units, a stand-in gives the number of rows.
std::vector<Expr> FastPath::hidden_inputs() const {
  return plan_.h.empty() ? std::vector{plan_.program->argument(true, 1, 1)} : plan_.h;
}
std::vector<Tensor> FastPath::hidden_blocks(const Tensor& h) const {
  return plan_.h.empty() ? std::vector{h.new_zeros({h.size(0), 1})} : split_blocks(plan_.hidden_layer, h);
}

Tensor FastPath::free_energy(const Tensor& v) {
  const auto& posterior = plan_.posterior().required();
  return run("free energy", posterior, {v},
             [&] { return Signature{{plan_.v}, {per_row(posterior.free_energy)}}; })[0];
}

Tensor FastPath::hidden_free_energy(const Tensor& h) {
  const auto& posterior = plan_.visible_posterior().required();
  return run("free energy of h", posterior, hidden_blocks(h),
             [&] { return Signature{hidden_inputs(), {per_row(posterior.free_energy)}}; })[0];
}

Tensor FastPath::score(const Tensor& v) {
  return run("score", plan_.posterior().required(), {v},
             [&] { return Signature{{plan_.v}, {per_row(-1 * plan_.gradient().required(), false)}}; })[0];
}

ScoreTerms FastPath::score_terms(const Tensor& v) {
  const auto& terms = plan_.score_terms().required();
  const auto describe = [&] {
    return Signature{{plan_.v}, {per_row(terms.error), per_row(terms.variance), per_row(terms.curvature)}};
  };
  const auto outputs = run("the theorem's terms", plan_.posterior().required(), {v}, describe, terms.pooled);
  return {outputs[0], outputs[1], outputs[2]};
}

MeanScoreTerms FastPath::mean_score_terms(const Batch& batch, const std::array<double, 3>& factors) {
  const auto& terms = plan_.score_terms().required();
  const auto describe = [&] {
    auto& program = *plan_.program;
    Signature signature{{plan_.v, program.argument(true, 1, 1)}, {{{}, true}}};
    for (size_t i = 0; const auto& term : {terms.error, terms.variance, terms.curvature}) {
      const auto mean = program.sum_rows(program.multiply(term, signature.first[1]));
      signature.second[0].value = program.add(signature.second[0].value, factors.at(i++) * mean);
      signature.second.push_back({mean, true});
    }
    return signature;
  };
  const auto rows = batch.values.size(0);
  const auto shares = batch.weights.defined()
                          ? batch.weights.unsqueeze(1) / rows
                          : at::full({rows, 1}, 1 / static_cast<double>(rows), constants_.options);
  const auto name = fmt::format("score matching, with the factors {}", fmt::join(factors, ", "));
  const auto outputs =
      run(name, plan_.posterior().required(), {batch.values, shares}, describe, terms.pooled);
  return {outputs[0], {outputs[1], outputs[2], outputs[3]}};
}

Tensor FastPath::contraction(const Tensor& v) {
  const auto& contraction = plan_.contraction().required();
  const auto describe = [&] { return Signature{{plan_.v}, {per_row(contraction.value)}}; };
  return run("contraction", plan_.posterior().required(), {v}, describe, contraction.pooled)[0];
}

std::vector<Tensor> FastPath::leapfrog(const std::vector<Tensor>& state, int64_t count) {
  const auto describe = [&] {
    auto& program = *plan_.program;
    const auto columns = state[2].size(1), width = plan_.v.width;
    const auto p = program.argument(true, 1, width), kick = program.argument(true, 1, columns),
               drift = program.argument(true, 1, columns);
    const auto times = [&](const Expr& step, const Expr& x) {
      return program.multiply(columns == width ? step : program.gather(step, Index(width, 0)), x);
    };
    const auto momentum = program.add(p, -1 * times(kick, plan_.gradient().required()));
    return Signature{{plan_.v, p, kick, drift}, {{program.add(plan_.v, times(drift, momentum))}, {momentum}}};
  };
  return compiled(state[2].size(1) == 1 ? "leapfrog step" : "leapfrog step, by unit", describe)
      .iterate(constants_, state, count);
}

Tensor FastPath::run_moves(const std::string& name, const Expr& delta, const std::vector<Expr>& changes,
                           const Tensor& v, const Tensor& steps) {
  const auto describe = [&] {
    auto total = number(0, delta.width);
    for (const auto& part : changes) total = plan_.program->add(total, part);
    return Signature{{plan_.v, delta}, {per_row(total, false)}};
  };
  return compiled(name, describe)(constants_, {v, steps})[0];
}

Tensor FastPath::tree_changes(Evaluator& evaluate, const Block& block, const Tensor& steps) {
  const auto& moves = plan_.tree_moves(block).required();
  const auto describe = [&] {
    Signature signature{{plan_.v}, {}};
    for (const auto& value : moves.needed()) signature.second.push_back({value});
    return signature;
  };
  const auto name =
      fmt::format("the tree's tables, for moves of {} columns from {}", block.units.width(), block.offset);
  return moves.changes(evaluate, compiled(name, describe)(constants_, {evaluate(plan_.v)}), steps);
}

Tensor FastPath::gibbs(const Tensor& v, int64_t count, Generator& generator) {
  auto& program = *plan_.program;
  // The first operand gives the rows. The blocks are drawn as `Conditionals` does, so either way gives the
  // same chain.
  const auto drawn = [&](const Layer& layer, const std::vector<Fit>& fits, const Expr& given,
                         std::vector<Expr> operands) {
    // The CPU has kernels that draw. On a GPU only the noise is LibTorch's, and the rest joins a region.
    if (!is_host(v.device()) && layer.size() == 1) {
      if (const auto fused = fused_draw(program, fits[0].family, layer[0], given, operands)) return *fused;
    }
    const auto draw = [layer, fits](const std::vector<Tensor>& x, Generator& source) {
      std::vector<Tensor> blocks;
      for (auto next = x.begin() + 1; const auto& fit : fits) {
        std::vector natural(next, next + std::ssize(fit.family->probe_points()));
        next += std::ssize(natural);
        if (natural[0].size(0) != x[0].size(0)) natural[0] = natural[0].expand({x[0].size(0), -1});
        blocks.push_back(make_conditional(layer[blocks.size()], fit, natural)->sample(source));
      }
      return join_blocks(blocks);
    };
    operands.insert(operands.begin(), given);
    const auto low = layer.size() == 1 && layer[0].units.discrete() ? std::optional(low_state(layer[0].units))
                                                                    : std::nullopt;
    return opaque(program, {.name = "draw", .value = {}, .draw = draw, .low = low}, operands, width(layer));
  };
  const auto describe = [&] {
    std::vector<Expr> up, down;
    for (const auto& block : plan_.hidden().required().natural)
      std::ranges::copy(block, std::back_inserter(up));
    const auto h = drawn(plan_.hidden_layer, analysis_.hidden, plan_.v, up);
    for (const auto& block : plan_.visible().required().natural)
      std::ranges::copy(block, std::back_inserter(down));
    for (size_t i = 0; const auto& [name, units, offset] : plan_.hidden_layer) {
      for (auto& eta : down)
        eta = program.substitute(eta, plan_.h[i].node, program.gather(h, index_range(offset, units.width())));
      ++i;
    }
    return Signature{{plan_.v}, {{drawn(plan_.visible_layer, analysis_.visible, h, down)}}};
  };
  return compiled("Gibbs sweep", describe).iterate(constants_, {v}, count, &generator)[0];
}

std::string FastPath::tapes() {
  std::string text;
  for (const auto& [name, function] : plan_.compiled) text += name + "\n" + function->text(constants_);
  return text;
}

}  // namespace harmonium::detail
