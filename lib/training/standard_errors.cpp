#include <torch/utils.h>

#include "derive/parameter_copy.hpp"
#include "harmonium/inference.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "training/measure.hpp"
#include "training/trainer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/thresholds.hpp"

namespace harmonium {
namespace {

using namespace detail;

/// Equal rows as one, with the sum of their weights.
Dataset distinct_rows(const Dataset& data) {
  const auto [values, place, counts] = torch::unique_dim(data.values, 0, true, true, true);
  Dataset distinct(values);
  distinct.weights = data.weights.defined() ? torch::zeros({values.size(0)}, torch::kDouble)
                                                  .index_add_(0, place, data.weights.to(torch::kDouble))
                                            : counts.to(torch::kDouble);
  return distinct;
}

/// The loss's gradients in the entries that are not zero, as flat vectors on the CPU.
class FreeEntries {
 public:
  FreeEntries(Model& model, Objective& objective, const Dataset& data, uint64_t seed)
      : model_(model),
        objective_(objective),
        rows_(model, data),
        seed_(seed),
        parameters_(distinct_parameters(model)) {
    std::erase_if(parameters_, [](const auto& entry) { return !entry.second.requires_grad(); });
    centre_ = flat(values_of(parameters_));
    free_ = centre_.nonzero().flatten();
    objective.start(model, starting_sample(rows_, seed));
  }

  int64_t count() const { return free_.size(0); }

  /// Of the loss of these rows: the mean of each row's loss times its weight, where weights have mean 1.
  Tensor gradient(int64_t first, int64_t count) const {
    auto generator = generator_for(seed_, Stream::measuring, first);
    const auto loss = objective_(model_, rows_.batch(first, count), generator).value;
    return flat(derivatives(loss, values_of(parameters_), false)).take(free_);
  }

  /// Of the mean loss, after a move of the free entries.
  Tensor whole_gradient(const Tensor& move) const {
    assign(parameters_, named(centre_.index_add(0, free_, move)));
    const auto chunk = chunk_size(rows_.rows(), 2000);
    auto total = torch::zeros_like(move);
    for (int64_t first = 0; first < rows_.rows(); first += chunk) {
      const auto count = std::min(chunk, rows_.rows() - first);
      total.add_(gradient(first, count), static_cast<double>(count) / static_cast<double>(rows_.rows()));
    }
    return total;
  }

  NamedTensors spread(const Tensor& values) const {
    return named(torch::zeros_like(centre_).index_add(0, free_, values));
  }

 private:
  static Tensor flat(std::vector<Tensor> tensors) {
    for (auto& tensor : tensors) tensor = tensor.detach().flatten().cpu();
    return torch::cat(tensors);
  }

  NamedTensors named(const Tensor& all) const {
    NamedTensors parts;
    for (int64_t offset = 0; const auto& [name, parameter] : parameters_) {
      parts[name] = all.narrow(0, offset, parameter.numel()).view(parameter.sizes());
      offset += parameter.numel();
    }
    return parts;
  }

  Model& model_;
  Objective& objective_;
  VisibleData rows_;
  uint64_t seed_;
  NamedTensors parameters_;
  Tensor centre_;
  Tensor free_;
};

/// B = Σ wᵢ gᵢgᵢ′ / Σ wᵢ over the rows' own gradients.
Tensor gradient_spread(const FreeEntries& entries, const Tensor& weights) {
  auto B = torch::zeros({entries.count(), entries.count()}, torch::kDouble);
  const auto relative = weights / weights.mean();  // Each gradient comes multiplied by this.
  for (int64_t row = 0; const auto& part : relative.split(256)) {
    std::vector<Tensor> gradients;
    for (int64_t i = 0; i < part.size(0); ++i) gradients.push_back(entries.gradient(row++, 1));
    const auto scaled = torch::stack(gradients) * torch::where(part > 0, part.rsqrt(), 0).unsqueeze(1);
    B.addmm_(scaled.t(), scaled);
  }
  return B / weights.size(0);
}

}  // namespace

NamedTensors standard_errors(Model& model, Objective& objective, const Dataset& data, uint64_t seed) {
  if (!objective.traits().sum_over_rows || !is_exact(model))
    fail("standard errors need a loss that is a sum over rows; choose an objective such as pl, sm or ml");
  const Differentiating enabled;
  const Evaluating evaluating(model);
  const ScopedParameterCopy precise(model, torch::kDouble, /*keep_gradients=*/true);
  const VisibleData checked(model, data);  // Its messages name rows as they stand in the file.
  // An objective with noise must draw it anew for each copy of a row.
  auto generator = make_generator(seed);
  objective.start(model, starting_sample(checked, seed));
  auto rows = objective.draw(model, checked.batch(0, 1), generator).empty() ? distinct_rows(data) : data;
  rows.weights =
      rows.weights.defined() ? rows.weights.to(torch::kDouble) : torch::ones({rows.rows()}, torch::kDouble);
  const FreeEntries entries(model, objective, rows, seed);
  constexpr int64_t most_entries = 2000;
  if (entries.count() == 0 || entries.count() > most_entries)
    fail(
        "standard errors are for 1 to {} parameters that are not zero, and the model has {}; fit a smaller "
        "or "
        "sparser one, as with --l1",
        most_entries, entries.count());

  // Work in the directions that some row's loss can see.
  const auto [all_spreads, all_axes] = torch::linalg_eigh(gradient_spread(entries, rows.weights));
  const auto seen = (all_spreads > 1e-12 * all_spreads.max()).nonzero().flatten();
  const auto spreads = all_spreads.take(seen), axes = all_axes.index_select(1, seen);
  if (seen.numel() == 0 || 2 * seen.numel() > std::max(static_cast<double>(data.rows()), total_weight(data)))
    fail("{} rows are too few for standard errors of {} parameters; use more rows, or a smaller model",
         data.rows(), entries.count());
  const auto slope = entries.whole_gradient(torch::zeros({entries.count()}, torch::kDouble)).matmul(axes);
  constexpr double step = 1e-5;
  std::vector<Tensor> changes;
  for (const auto& axis : axes.unbind(1))
    changes.push_back((entries.whole_gradient(step * axis) - entries.whole_gradient(-step * axis)) /
                      (2 * step));
  const auto H = torch::stack(changes).mm(axes);
  const auto [curvatures, directions] = torch::linalg_eigh(0.5 * (H + H.t()));
  if (!(curvatures.min().item<double>() > 0))
    fail("the loss curves downwards here, so this is no minimum; train on with --lbfgs 200");
  const auto inverse = axes.mm((directions / curvatures).mm(directions.t()));
  const auto errors = (inverse.square().matmul(spreads) / total_weight(data)).sqrt();
  if (const auto distance = (inverse.matmul(slope) / errors).nan_to_num(0).abs().max().item<double>();
      distance > 0.5)
    warn(fmt::format(
        "the model is up to {:.2g} standard errors from this loss's minimum on these data, so intervals "
        "are off centre; train on with --lbfgs 200, and with --keep-zeros in place of a penalty",
        distance));
  return entries.spread(errors);
}

}  // namespace harmonium
