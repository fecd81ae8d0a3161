// At the true parameters the mean of an estimator's gradient g is zero, whatever they are. Differentiating
// that gives the sandwich's A as Cov(g, ∇F), so no Hessian is needed.
#include "derive/parameter_copy.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/inference.hpp"
#include "harmonium/sampled.hpp"
#include "model/modes.hpp"
#include "training/free_entries.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using namespace detail;

/// The gradient of `function` of each row, [rows, entries].
Tensor row_gradients(const VisibleData& rows, const FreeEntries& entries,
                     const std::function<Tensor(const Tensor&)>& function) {
  const auto all = torch::empty({rows.rows(), entries.count()}, torch::kDouble);
  for (int64_t row = 0; row < rows.rows(); ++row)
    all[row] = entries.gradient_of(function(rows.batch(row, 1).values));
  return all;
}

}  // namespace

Efficiency efficiency(Model& model, Objective& objective, const Dataset& samples, uint64_t seed) {
  if (model.context_width() > 0)
    fail(
        "the model has context, whose distribution it does not give; compare standard errors on data "
        "instead");
  if (!objective.traits().sum_over_rows || !is_exact(model))
    fail("an efficiency needs a loss that is a sum over rows; choose an objective such as pl, rm or sm");
  const Differentiating enabled;
  const Evaluating evaluating(model);
  const ScopedParameterCopy precise(model, torch::kDouble, /*keep_gradients=*/true);
  const FreeEntries entries(model, /*zeros_are_fixed=*/false);
  constexpr int64_t most_entries = 2000, rows_for_an_entry = 10;
  if (entries.count() > most_entries)
    fail("efficiencies are for up to {} parameters, and the model has {}; ask of a smaller one like it",
         most_entries, entries.count());
  const VisibleData rows(model, samples);
  const bool enumerated = samples.weights.defined();
  if (!enumerated && rows.rows() < rows_for_an_entry * entries.count())
    fail("{} samples are too few for {} parameters; raise --count to {} or more", rows.rows(),
         entries.count(), rows_for_an_entry * entries.count());
  auto weights = enumerated ? samples.weights.to(torch::kDouble) : torch::ones({rows.rows()}, torch::kDouble);
  weights = weights / weights.sum();
  const auto centred = [&](const Tensor& x) {
    return x.sub_(weights.matmul(x)).mul_(weights.sqrt().unsqueeze(1));
  };

  // Coordinates in which the Fisher information, Cov(∇F), is I. They leave out any gauge.
  auto f =
      centred(row_gradients(rows, entries, [&](const Tensor& v) { return free_energy(model, v).sum(); }));
  const auto [informations, axes] = torch::linalg_eigh(f.t().mm(f));
  const auto seen = (informations > 1e-10 * informations.max()).nonzero().flatten();
  if (seen.numel() == 0)
    fail("the parameters do not change the distribution here; start them away from zero");
  const auto basis = axes.index_select(1, seen) / informations.take(seen).sqrt();
  f = f.mm(basis);

  objective.start(model, starting_sample(rows, seed));
  auto generator = generator_for(seed, Stream::measuring);
  const auto g = row_gradients(rows, entries, [&](const Tensor& v) {
                   return objective(model, {v}, generator).value;
                 }).mm(basis);
  const auto mean = weights.matmul(g);
  const auto [inverse, singular] = torch::linalg_inv_ex(centred(g).t().mm(f));
  const auto covariance = inverse.mm(g.t().mm(g)).mm(inverse.t());
  if (singular.item<int64_t>() != 0 || !(covariance.trace().item<double>() < 1e12))
    fail("this objective cannot see all that the likelihood sees, so its variance has no bound; use another");
  const auto variances = torch::linalg_eigvalsh(covariance);
  const double noise =
      enumerated ? 0 : std::sqrt(variances.sum().item<double>() / static_cast<double>(rows.rows()));
  if (inverse.mv(mean).norm().item<double>() > 1e-5 + 5 * noise)
    fail(
        "this objective's minimum is not at the true parameters, so more rows do not mend its error; use "
        "another");
  return {std::exp(-variances.log().mean().item<double>()), 1 / variances.max().item<double>(),
          entries.variances_of_entries((basis.mm(covariance) * basis).sum(1)),
          entries.variances_of_entries(basis.square().sum(1))};
}

}  // namespace harmonium
