#include "harmonium/assessment.hpp"

#include <torch/utils.h>

#include <numbers>

#include "checking/lints.hpp"
#include "derive/stack.hpp"
#include "evaluation/stein_tests.hpp"
#include "harmonium/clusters.hpp"
#include "model/modes.hpp"
#include "rows/training_rows.hpp"
#include "training/cluster_weights.hpp"
#include "training/holes.hpp"
#include "training/measure.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace detail {
namespace {

/// The chance that the least of `count` independent p-values is this small.
double least_of(double p, int64_t count) { return -std::expm1(static_cast<double>(count) * std::log1p(-p)); }

double two_sided(double z) { return std::erfc(std::abs(z) / std::numbers::sqrt2); }

/// The share of the values along the last axis that are at least as large as each.
Tensor shares_at_least(const Tensor& values) {
  const auto below = torch::searchsorted(std::get<0>(values.sort(-1)), values.contiguous());
  return 1 - below.to(torch::kDouble) / values.size(-1);
}

/// Fills in the columns, and returns the p-value of their test and the kernels' together.
double test_columns(const SteinResiduals& residuals, Generator& generator, Assessment& result) {
  constexpr int64_t draws = 999;
  const auto scores = residual_scores(residuals).abs();
  const auto [largest, discrepancies] = bootstrap_signs(residuals, draws, generator);
  const auto worst = torch::zeros({residuals.columns.max().item<int64_t>() + 1}, torch::kDouble)
                         .scatter_reduce_(0, residuals.columns, scores, "amax");
  // The normal tail takes over where the bootstrap's draws end.
  const auto beyond_draws = [&](double p, double z, int64_t tests) {
    return p > 1.5 / (1 + draws) ? p : std::min(p, least_of(two_sided(z), tests * scores.numel()));
  };
  for (const auto& column : worst.argsort(true, 0, true).unbind()) {
    const auto z = worst[column].item<double>(), p = (1 + (largest >= z).sum().item<double>()) / (1 + draws);
    result.columns.push_back({column.item<int64_t>(), -1, z, beyond_draws(p, z, 1)});
  }
  const auto by_kernel = shares_at_least(-shares_at_least(discrepancies).amin(0));
  const auto by_columns = shares_at_least(torch::cat({worst.max().unsqueeze(0), largest}));
  result.tests["columns"] = result.columns.front().p_value;
  result.tests["kernel"] = by_kernel[0].item<double>();
  // Ties between the two are broken by their sum.
  const auto together =
      shares_at_least(-torch::minimum(by_kernel, by_columns) - 1e-6 * (by_kernel + by_columns));
  return beyond_draws(together[0].item<double>(), result.columns.front().z, 2);
}

void test_pairs(const SteinResiduals& residuals, Assessment& result) {
  const auto all = pair_scores(residuals);
  const auto count = (~all.isnan()).sum().item<int64_t>();
  if (count == 0) return;
  constexpr size_t most_listed = 50;
  std::set<std::pair<int64_t, int64_t>> listed;
  const auto scores = all.flatten(),
             order = std::get<1>(scores.abs().nan_to_num(-1).topk(std::min<int64_t>(count, 5000)));
  const auto column = [&](int64_t residual) { return residuals.columns[residual].item<int64_t>(); };
  for (int64_t k = 0; k < order.size(0) && listed.size() < most_listed; ++k) {
    const auto place = order[k].item<int64_t>(), a = column(place / all.size(0)),
               b = column(place % all.size(0));
    const auto z = scores[place].item<double>();
    if (listed.insert(std::minmax(a, b)).second)
      result.pairs.push_back({std::min(a, b), std::max(a, b), z, least_of(two_sided(z), count)});
  }
  result.tests["pairs"] = result.pairs.front().p_value;
}

/// Pearson's test of the shares in the clusters of the data and the samples together. Those include a mode
/// of the model in which no row lies.
void test_modes(Model& model, const Batch& rows, Generator& generator, Assessment& result) {
  const auto samples = annealed_samples(model, rows, generator);
  const double draws = effective_rows(samples), count = effective_rows(rows);
  if (draws < 30) fail("annealing gave only {:.0f} independent samples", draws);
  const auto typical = samples.values.index({samples.weights > 0.1});
  const Clusters clusters(model.visible_layer(), {torch::cat({rows.values.slice(0, 0, 1000), typical})});
  if (clusters.count() == 1) return;
  const auto seen = shares_in(clusters, rows), expected = shares_in(clusters, samples);
  const auto pooled = ((count * seen + draws * expected) / (count + draws)).clamp_min(1e-9);
  const auto chi_square = ((seen - expected).square() / pooled).sum() / (1 / count + 1 / draws);
  result.tests["modes"] =
      torch::special_gammaincc(torch::full_like(chi_square, clusters.count() - 1) / 2, chi_square / 2)
          .item<double>();
  result.modes = torch::stack({seen, expected}, 1).index_select(0, seen.argsort(true, 0, true));
}

}  // namespace
}  // namespace detail

Assessment assess(Model& model, const Dataset& data, const AssessmentOptions& options) {
  using namespace detail;
  if (is_stack(model)) fail("a stack has no energy of its own to test; assess one of its layers");
  const Evaluating evaluating(model);
  const torch::NoGradGuard no_gradients;
  VisibleData rows(model, data, /*allow_holes=*/true);
  constexpr int64_t fewest_rows = 20;
  if (rows.rows() < fewest_rows)
    fail("a test of fit needs at least {} rows, and there are {}; hold out more", fewest_rows, rows.rows());
  if (are_training_rows(model, data))
    fail(
        "the model was trained on these rows, so it fits them too well for the p-value to hold; set other "
        "rows aside before training, and assess those");
  if (const auto fault = improper_density(model); !fault.empty())
    fail("the model cannot have given these rows, since {}", fault);
  const auto side = static_cast<double>(width(model.visible_layer()));
  require_memory(side * (48 * side + 120 * static_cast<double>(rows.rows())), "testing these rows",
                 "give fewer of them, or use a model with fewer visible units");
  const FixedDraws aside(options.seed);
  auto generator = generator_for(options.seed, Stream::measuring);
  draw_holes(model, rows, generator);  // If the model is true, a row that it has filled is a draw from it.

  const auto residuals = stein_residuals(model, rows, generator);
  Assessment result;
  result.rows = (residuals.values.slice(1, 0, residuals.statistics.size(1)) / residuals.weights)
                    .square()
                    .mean(1)
                    .nan_to_num(0);
  std::vector independent{test_columns(residuals, generator, result)};
  test_pairs(residuals, result);
  try {
    if (options.weigh_modes && model.context_width() == 0)
      test_modes(model, starting_sample(rows, options.seed), generator, result);
  } catch (const Error& error) {
    result.warning =
        fmt::format("the weights of any separated modes were not tested, since {}", error.what());
  }
  for (const auto* name : {"pairs", "modes"}) {
    if (result.tests.contains(name)) independent.push_back(result.tests.at(name));
  }
  result.p_value = least_of(std::ranges::min(independent), std::ssize(independent));
  return result;
}

}  // namespace harmonium
