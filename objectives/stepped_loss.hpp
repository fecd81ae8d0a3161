#pragma once

#include <functional>

#include "harmonium/derive.hpp"
#include "harmonium/flip_losses.hpp"
#include "harmonium/objective.hpp"

// A row of mixed blocks is measured block by block, each by the move that suits it.
namespace harmonium::objectives {

inline bool is_stepped(const Block& block) { return block.units.discrete() || block.units.counts(); }
inline bool has_stepped_units(const Model& model) {
  return std::ranges::any_of(model.visible_layer(), is_stepped) &&
         std::ranges::any_of(model.modelled_layer(), is_stepped);
}
inline bool has_continuous_units(const Model& model) {
  return !std::ranges::all_of(model.modelled_layer(), is_stepped);
}

/// Of log u = F(moved) − F(x), [rows, units · states]. It gives one loss for each move, or one for each unit.
using MoveLoss = std::function<Tensor(const Tensor& log_u, int64_t states)>;

/// The sum for each row. A one-hot unit's own state, which is 1 in `x`, is no move, and a unit
/// with no state on has none.
inline Tensor sum_of_moves(const MoveLoss& loss, const Tensor& log_u, const Tensor& x, int64_t states) {
  const auto losses = loss(log_u, states);
  if (states == 1) return losses.sum(1);
  const auto present = x.unflatten(1, {-1, states}).sum(2, true);
  return (losses *
          (losses.size(1) == x.size(1) ? present - x.unflatten(1, {-1, states}) : present).flatten(1))
      .sum(1);
}

/// Over the flips of bits, the other states of one-hot units, and a step up and down of counts. [rows].
inline Tensor stepped_loss(Model& model, const Tensor& v, const MoveLoss& loss) {
  auto total = torch::zeros({v.size(0)}, v.options());
  Tensor flips;
  std::vector<Tensor> steps;
  for (const auto& [name, units, offset] : model.modelled_layer()) {
    const auto own = [&](const Tensor& all) { return all.narrow(1, offset, units.width()); };
    if (units.discrete()) {
      if (!flips.defined()) flips = modelled_flip_differences(model, v);
      total = total + sum_of_moves(loss, own(flips), own(v), units.states);
    } else if (units.counts()) {
      if (steps.empty()) steps = {count_differences(model, v, 1), count_differences(model, v, -1)};
      for (const auto& step : steps) {
        const auto possible = ~own(step).isposinf();
        total = total + (loss(torch::where(possible, own(step), 0), 1) * possible).sum(1);
      }
    }
  }
  return total;
}

inline Tensor ratio_loss(const Tensor& log_u, int64_t /*states*/) { return detail::squared_flip_loss(log_u); }

/// Adds ratio matching of the blocks that a loss of the score leaves out.
inline Loss with_ratio_matching(Loss loss, Model& model, const Batch& batch) {
  if (!has_stepped_units(model)) return loss;
  const auto discrete = loss.terms["discrete"] = batch.mean(stepped_loss(model, batch.values, ratio_loss));
  return {loss.value + discrete, loss.terms};
}

/// Rows of noise, with zeros in the columns that are context or not continuous.
inline Tensor on_continuous_units(const Model& model, const Tensor& noise) {
  if (model.context_width() == 0 && !has_stepped_units(model)) return noise;
  auto mask = torch::zeros({width(model.visible_layer())}, model.tensor_options());
  for (const auto& block : model.modelled_layer())
    mask.narrow(0, block.offset, block.units.width()).fill_(is_stepped(block) ? 0 : 1);
  return noise * mask;
}

/// For an objective of the score: refuses a model that has no continuous units, or other ones than these.
inline void require_continuous_units(Model& model, const std::vector<std::string>& supports) {
  for (const auto& block : model.modelled_layer()) {
    const bool stepped = is_stepped(block) && has_continuous_units(model);
    if (stepped || std::ranges::count(supports, block.units.support) > 0) continue;
    auto names = supports.front();
    for (size_t i = 1; i < supports.size(); ++i)
      names += (i + 1 < supports.size() ? ", " : " or ") + supports[i];
    throw Error("it needs " + names + " visible units, and block '" + block.name + "' is " +
                block.units.support);
  }
}

}  // namespace harmonium::objectives
