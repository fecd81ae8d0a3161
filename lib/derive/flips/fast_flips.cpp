// The parts of the fast path that move discrete units. Each kind of term has an algorithm of its own.
#include <torch/utils.h>

#include <fmt/ranges.h>
#include "capture/record.hpp"
#include "derive/fast.hpp"
#include "derive/flips/moves.hpp"
#include "derive/flips/quadratic.hpp"
#include "derive/flips/reevaluation.hpp"
#include "ir/ops/project.hpp"
#include "model/layer.hpp"
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

std::vector<Tensor> natural_of(Evaluator& evaluate, const std::vector<Expr>& block) {
  std::vector<Tensor> values;
  for (const auto& eta : block) values.push_back(values.empty() ? evaluate.rows(eta) : evaluate(eta));
  return values;
}

/// The `delta` of `RankOneMoves`.
Tensor steps_of_flips(const Tensor& x, const Units& units) {
  return units.states == 1 ? torch::rsub(x, 1 + low_state(units), 2) : 1 - x;
}

}  // namespace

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

std::vector<Tensor> FastPath::block_differences(const Tensor& v, const Layer& blocks, double step) {
  auto evaluate = at(v);
  const auto& [rest, slopes, others] = plan_.moves().path.value();
  const auto matrix = rest.matrix.is_zero() ? Tensor() : evaluate(rest.matrix).expand({v.size(1), v.size(1)});
  const auto gradient =
      matrix.defined() ? evaluate(rest.field) + v.mm(matrix + matrix.t()) : evaluate(rest.field);
  std::vector<Tensor> results;
  for (const auto& block : blocks) {
    const auto& [name, units, offset] = block;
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
      if (slopes[i].empty()) continue;
      std::vector<Tensor> matrices;
      for (const auto& slope : slopes[i])
        matrices.push_back(slope.is_zero() ? Tensor()
                                           : own(evaluate(slope).expand({v.size(1), -1}), 0).contiguous());
      const auto conditional = [hidden = plan_.hidden_layer[i], fit = analysis_.hidden[i]](const auto& eta) {
        return make_conditional(hidden, fit, eta);
      };
      const auto natural = natural_of(evaluate, plan_.hidden().required().natural[i]);
      differences = differences - moves.log_normaliser(conditional, plan_.pairwise_flips[i], natural,
                                                       matrices, std::nullopt);
    }
    // A count at the end of its range stays there, since the energy may have no value beyond.
    const auto steps = [&, &units = units] {
      const auto x = own(v.detach(), 1);
      const auto limit = count_limit(units);
      return limit ? (x + step).clamp(0, *limit) - x : steps_of_flips(x, units);
    };
    if (!others.empty()) {
      const auto& [delta, changes] = plan_.other_moves(block).required();
      differences =
          differences + run_moves(fmt::format("moves of block '{}'", name), delta, {changes}, v, steps());
    }
    if (plan_.tree) differences = differences - tree_changes(evaluate, block, steps());
    results.push_back(differences);
  }
  return results;
}

Tensor FastPath::flip_differences(const Tensor& v, const Units& units, const Tensor& columns,
                                  bool of_context) {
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
  const FlipsByReevaluation moved{evaluate, plan_.v, units, columns};
  // The compiled moves take every modelled unit, and without a tape they would store every term.
  const bool all_at_once = !of_context && (!columns.defined() || 4 * columns.numel() > flips.delta.width) &&
                           kernels_allowed() && !is_recording();
  const double span = 1 - low_state(units);
  const auto steps = [&] { return steps_of_flips(v.detach().slice(1, 0, flips.delta.width), units); };
  const auto chosen = [&](const Tensor& all) {
    return columns.defined() ? all.index_select(1, columns) : all;
  };
  std::vector<Expr> compiled_parts;
  for (const auto& part : flips.summands) {
    Tensor sums;
    if (part.ridge && all_at_once && is_host(v.device()))
      sums = part.ridge->changes(evaluate, steps() / span, span);
    if (sums.defined()) {
      differences = differences + chosen(sums);
    } else if (part.changes && (all_at_once || (part.by_gradient && !of_context))) {
      compiled_parts.push_back(*part.changes);
    } else {
      differences = differences + moved.changes(part, [](const auto& values) { return values.front(); });
    }
  }

  for (size_t i = 0; i < flips.hidden.size(); ++i) {
    const auto& [slopes, pattern, part, offset] = flips.hidden[i];
    if (part.values.empty()) continue;
    if (all_at_once && part.changes) {
      compiled_parts.push_back(*part.changes);
      continue;
    }
    const auto conditional = [block = plan_.hidden_layer[i], fit = analysis_.hidden[i]](const auto& natural) {
      return make_conditional(block, fit, natural);
    };
    Tensor changes;
    if (offset && !slopes.front().is_zero() && !v.requires_grad())
      changes = moves.affine_log_normaliser(conditional, evaluate(*offset), evaluate(slopes.front()));
    if (!changes.defined() && !slopes.empty()) {
      std::vector<Tensor> matrices;
      for (const auto& slope : slopes) matrices.push_back(slope.is_zero() ? Tensor() : evaluate(slope));
      changes = moves.log_normaliser(conditional, plan_.pairwise_flips[i], natural_of(evaluate, part.values),
                                     matrices, pattern);
    }
    if (!changes.defined())
      changes =
          moved.changes(part, [=](const auto& natural) { return conditional(natural)->log_normaliser(); });
    differences = differences - changes;
  }
  if (plan_.tree) {
    const auto block = plan_.flipped_block(of_context);
    differences = differences -
                  chosen(tree_changes(evaluate, block,
                                      steps_of_flips(v.detach().slice(1, 0, block.units.width()), units)));
  }
  if (compiled_parts.empty()) return differences;
  std::string name = "flips of";
  for (const auto& part : compiled_parts)
    name += part.node != nullptr ? fmt::format(" %{}", part.node->id) : "";
  return differences + chosen(run_moves(name, flips.delta, compiled_parts, v, steps()));
}

}  // namespace harmonium::detail
