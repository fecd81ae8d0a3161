#include "derive/fast.hpp"

#include <torch/utils.h>

#include "derive/moved.hpp"
#include "derive/moves.hpp"
#include "derive/quadratic.hpp"
#include "model/layer.hpp"
#include "structure/program/subprogram.hpp"
#include "structure/rules/project.hpp"
#include "structure/rules/row_total.hpp"

namespace harmonium::detail {
namespace {

std::vector<Tensor> natural_of(Evaluator& evaluate, const std::vector<Expr>& block) {
  std::vector<Tensor> values;
  for (const auto& eta : block) values.push_back(values.empty() ? evaluate.rows(eta) : evaluate(eta));
  return values;
}

Natural natural_of(Evaluator& evaluate, const Separation& separation) {
  Natural natural;
  for (const auto& block : separation.natural) natural.push_back(natural_of(evaluate, block));
  return natural;
}

Tensor as_matrix(const Tensor& x) { return x.dim() == 2 ? x : x.reshape({1, -1}); }

void set_layer(Evaluator& evaluate, const Expr& input, const Units& units, const Tensor& values) {
  evaluate.set(input, values);
  if (units.discrete()) evaluate.expect_states(input, low_state(units));
}

}  // namespace

Evaluator FastPath::at(const Tensor& v) {
  Evaluator evaluate(constants_, v.size(0));
  set_layer(evaluate, plan_.v, plan_.visible_layer.front().units, v);
  return evaluate;
}

JointTerms FastPath::joint_terms(Evaluator& evaluate, bool with_base) const {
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
  JointTerms terms{evaluate.rows(with_base ? joint.rest : number(0, 1)).squeeze(1), in_states(0, -1, false),
                   Natural(plan_.h.size())};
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

JointTerms FastPath::joint_terms(const Tensor& v) {
  auto evaluate = at(v);
  return joint_terms(evaluate, true);
}

FastPath::Covariance FastPath::set_moments(Evaluator& evaluate) const {
  const auto& moments = plan_.score().path.value().moments;
  if (plan_.order) {
    const Joint joint(plan_.order, analysis_.hidden, joint_terms(evaluate, false));
    for (const auto& [state, i, input] : moments)
      evaluate.set(input, joint.moment(static_cast<int64_t>(state), plan_.statistics[i]));
    return [this, joint](const ScoreTermsPlan::Pair& pair) {
      const auto& slots = plan_.score_terms().path.value().slots;
      return joint.covariance(slots[pair.i], slots[pair.j]);
    };
  }
  const auto conditionals = make_conditionals(plan_.hidden_layer, analysis_.hidden,
                                              natural_of(evaluate, plan_.hidden().path.value()));
  for (const auto& [block, s, input] : moments)
    evaluate.set(input, conditionals[block]->expected_statistic(s));
  return [conditionals](const ScoreTermsPlan::Pair& pair) {
    return conditionals[pair.block]->covariance(pair.i, pair.j);
  };
}

Natural FastPath::hidden_natural(const Tensor& v) {
  auto evaluate = at(v);
  return natural_of(evaluate, plan_.hidden().path.value());
}

Evaluator FastPath::at_hidden(const Tensor& h) {
  Evaluator evaluate(constants_, h.size(0));
  const auto blocks = split_blocks(plan_.hidden_layer, h);
  for (size_t i = 0; i < blocks.size(); ++i)
    set_layer(evaluate, plan_.h[i], plan_.hidden_layer[i].units, blocks[i]);
  return evaluate;
}

Natural FastPath::visible_natural(const Tensor& h) {
  auto evaluate = at_hidden(h);
  return natural_of(evaluate, plan_.visible().path.value());
}

Marginal FastPath::visible_marginal(const Tensor& h) {
  auto evaluate = at_hidden(h);
  const auto& visible = plan_.visible().path.value();
  return {evaluate.rows(visible.rest).squeeze(1), natural_of(evaluate, visible)};
}

Marginal FastPath::marginal(const Tensor& v) {
  auto evaluate = at(v);
  const auto& hidden = plan_.hidden().path.value();
  return {evaluate.rows(hidden.rest).squeeze(1), natural_of(evaluate, hidden)};
}

Tensor FastPath::score(const Tensor& v) {
  auto evaluate = at(v);
  set_moments(evaluate);
  return evaluate.rows(-1 * plan_.score().path.value().gradient);
}

ScoreTerms FastPath::score_terms(const Tensor& v) {
  auto evaluate = at(v);
  const auto covariance_of = set_moments(evaluate);
  const auto& terms = plan_.score_terms().path.value();
  evaluate_pooled_squares(evaluate, terms.pooled, v);
  evaluate_fans(evaluate, terms.values());
  const auto& gradient = plan_.score().path.value().gradient;
  const auto slope = evaluate.rows(gradient.unscaled());
  const auto error =
      RowTotal(evaluate).add(number(0.5 * gradient.scale * gradient.scale, v.size(1)), {slope, slope});
  RowTotal variance(evaluate);
  for (const auto& pair : terms.pairs) variance.add(pair.gram, {as_matrix(covariance_of(pair))});
  return {error.sums(), variance.sums(), RowTotal(evaluate).add(terms.curvature).sums()};
}

/// ∂ĥ/∂v = Σᵢ Cov[h, Tᵢ]·∇ηᵢ, so the variance's products of gradients serve again.
Tensor FastPath::contraction(const Tensor& v) {
  auto evaluate = at(v);
  const auto covariance_of = set_moments(evaluate);
  const auto& terms = plan_.score_terms().path.value();
  std::vector<Expr> grams;
  std::ranges::transform(terms.pairs, std::back_inserter(grams), &ScoreTermsPlan::Pair::gram);
  evaluate_pooled_squares(evaluate, terms.pooled, v);
  evaluate_fans(evaluate, grams);
  RowTotal total(evaluate);
  for (const auto& [block, i, j, gram] : terms.pairs) {
    for (int64_t state = 0; state < plan_.hidden_layer[block].units.states; ++state) {
      const auto with = [&](int64_t k) {
        return as_matrix(covariance_of({block, std::min(state, k), std::max(state, k), {}}));
      };
      total.add(gram, {with(i), with(j)});
    }
  }
  return total.sums();
}

std::optional<Pairwise> FastPath::pairwise(const Tensor& v) {
  const auto& form = plan_.couplings().path;
  if (!form) return std::nullopt;
  const torch::NoGradGuard no_gradients;
  auto evaluate = at(v);
  if (!couplings_.defined()) {
    const auto matrix = evaluate(form->matrix).expand({v.size(1), v.size(1)});
    couplings_ = (matrix + matrix.t()).contiguous();
  }
  const double low = low_state(plan_.visible_layer.front().units);
  return Pairwise{project_states(v.detach(), low, couplings_).add_(evaluate(form->field)), couplings_};
}

std::vector<Tensor> FastPath::moves(const Tensor& v, const Layer& blocks, double step) {
  auto evaluate = at(v);
  const auto& [rest, slopes] = plan_.moves().path.value();
  const auto natural = natural_of(evaluate, plan_.hidden().path.value());
  const auto matrix = rest.matrix.is_zero() ? Tensor() : evaluate(rest.matrix).expand({v.size(1), v.size(1)});
  const auto gradient =
      matrix.defined() ? evaluate(rest.field) + v.mm(matrix + matrix.t()) : evaluate(rest.field);
  std::vector<Tensor> results;
  for (const auto& [name, units, offset] : blocks) {
    const auto own = [&](const Tensor& x, int64_t axis) { return x.narrow(axis, offset, units.width()); };
    // A step of a count is the flip of a bit that is off, or on.
    const Moves moves(units.counts() ? torch::full_like(own(v, 1), step > 0 ? 0 : 1) : own(v, 1),
                      units.counts() ? binary(units.shape) : units, {});
    auto differences = moves.linear(own(gradient, 1));
    if (matrix.defined()) {
      const auto square =
          own(own(matrix, 0), 1).reshape({units.count(), units.states, units.count(), units.states});
      differences = differences + moves.quadratic(square.diagonal(0, 0, 2).permute({2, 0, 1}).flatten(0, 1));
    }
    for (size_t i = 0; i < slopes.size(); ++i) {
      std::vector<Tensor> matrices;
      for (const auto& slope : slopes[i])
        matrices.push_back(slope.is_zero() ? Tensor()
                                           : own(evaluate(slope).expand({v.size(1), -1}), 0).contiguous());
      const auto conditional = [block = plan_.hidden_layer[i], fit = analysis_.hidden[i]](const auto& eta) {
        return make_conditional(block, fit, eta);
      };
      differences = differences - moves.log_normaliser(conditional, natural[i], matrices, std::nullopt);
    }
    results.push_back(differences);
  }
  return results;
}

Tensor FastPath::flip_differences(const Tensor& v, const Units& units, const Tensor& columns) {
  auto evaluate = at(v);
  const auto& flips = plan_.flips().path.value();
  const auto& [field, matrix] = flips.quadratic;
  const Moves moves(v, units, columns);
  Tensor differences;
  if (matrix.is_zero()) {
    differences = moves.linear(evaluate(field));
  } else {
    const auto [slope, blocks] = expand_quadratic(v, units, evaluate(matrix.unscaled()));
    differences =
        moves.linear(evaluate(field).add(slope, matrix.scale)).add(moves.quadratic(blocks), matrix.scale);
  }
  const MovedRows moved{evaluate, plan_.v, units, columns};
  for (const auto& summand : flips.summands)
    differences = differences + moved.changes(summand, [](const auto& values) { return values.front(); });

  for (size_t i = 0; i < flips.hidden.size(); ++i) {
    const auto& [slopes, pattern, part, offset] = flips.hidden[i];
    if (part.values.empty()) continue;
    const auto conditional = [block = plan_.hidden_layer[i], fit = analysis_.hidden[i]](const auto& natural) {
      return make_conditional(block, fit, natural);
    };
    Tensor changes;
    if (offset && !slopes.front().is_zero() && !v.requires_grad())
      changes = moves.affine_log_normaliser(conditional, evaluate(*offset), evaluate(slopes.front()));
    if (!changes.defined() && !slopes.empty()) {
      std::vector<Tensor> matrices;
      for (const auto& slope : slopes) matrices.push_back(slope.is_zero() ? Tensor() : evaluate(slope));
      changes = moves.log_normaliser(conditional, natural_of(evaluate, part.values), matrices, pattern);
    }
    if (!changes.defined())
      changes =
          moved.changes(part, [=](const auto& natural) { return conditional(natural)->log_normaliser(); });
    differences = differences - changes;
  }
  return differences;
}

}  // namespace harmonium::detail
