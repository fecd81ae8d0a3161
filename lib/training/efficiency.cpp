#include <torch/utils.h>

#include "harmonium/derive.hpp"
#include "harmonium/inference.hpp"
#include "training/sandwich.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using namespace detail;

/// Its gradient differs from that of the likelihood by a constant.
class MeanFreeEnergy : public Objective {
 public:
  Traits traits() const override { return {}; }
  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    return {batch.mean(free_energy(model, batch.values))};
  }
};

/// Cov(∇F) over the samples.
Tensor fisher_information(Model& model, const Dataset& samples, uint64_t seed) {
  MeanFreeEnergy energy;
  const Sandwich sandwich(model, energy, samples, seed, /*zeros_are_fixed=*/false);
  constexpr int64_t most_entries = 2000;
  if (sandwich.entries().count() > most_entries)
    fail("efficiencies are for up to {} parameters, and the model has {}; ask of a smaller one like it",
         most_entries, sandwich.entries().count());
  const auto mean = sandwich.mean_gradient();
  return sandwich.spread() - mean.outer(mean);
}

}  // namespace

Efficiency efficiency(Model& model, Objective& objective, const Dataset& samples, uint64_t seed) {
  if (model.context_width() > 0)
    fail(
        "the model has context, whose distribution it does not give; compare standard errors on data "
        "instead");
  const auto [all_informations, all_axes] = torch::linalg_eigh(fisher_information(model, samples, seed));
  const auto seen = (all_informations > 1e-10 * all_informations.max()).nonzero().flatten();
  const auto roots = all_informations.take(seen).sqrt(), axes = all_axes.index_select(1, seen);

  const Sandwich sandwich(model, objective, samples, seed, /*zeros_are_fixed=*/false);
  const auto rows = static_cast<double>(samples.rows());
  const bool enumerated = samples.weights.defined();
  const auto [factor, offset] = sandwich.solve_all(enumerated ? rows : rows / 10);
  // In coordinates in which maximum likelihood has the covariance I.
  const auto relative = (axes * roots).t().mm(factor);
  const auto variances = torch::linalg_eigvalsh(relative.mm(relative.t()));
  if (!(variances.min().item<double>() > 1e-6))
    fail("this objective cannot see all that the likelihood sees, so its variance has no bound; use another");
  const auto bias = offset.matmul(axes * roots).norm().item<double>();
  if (bias > 1e-5 + (enumerated ? 0 : 5 * std::sqrt(variances.sum().item<double>() / rows)))
    fail(
        "this objective's minimum is not at the true parameters, so more rows do not mend its error; use "
        "another");
  const auto& entries = sandwich.entries();
  return {std::exp(-variances.log().mean().item<double>()), 1 / variances.max().item<double>(),
          entries.variances_of_entries(factor.square().sum(1)),
          entries.variances_of_entries((axes / roots).square().sum(1))};
}

}  // namespace harmonium
