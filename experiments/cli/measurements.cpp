#include "measurements.hpp"

#include <c10/util/accumulate.h>

#include "util/fail.hpp"
#include "util/progress.hpp"

namespace harmonium::cli {

Likelihood likelihood_with_progress(Model& model, const Dataset& data, LikelihoodOptions options) {
  detail::ProgressBar bar("annealing");
  options.on_progress = [&](double fraction) { bar.show(fraction); };
  return log_likelihood(model, data, options);
}

std::string describe_space(const Preprocessing& preprocessing) {
  std::vector<std::string> kinds;
  for (const auto& step : preprocessing.steps()) kinds.push_back(step.kind);
  return kinds.empty() ? "the raw data" : fmt::format("the preprocessed data ({})", fmt::join(kinds, ", "));
}

std::optional<double> log_jacobian(const Preprocessing& preprocessing) {
  const auto columns = c10::multiply_integers(preprocessing.input_shape());
  double total = 0;
  for (const auto& [kind, settings, arrays] : preprocessing.steps()) {
    if (kind == "threshold" || kind == "bernoulli") return std::nullopt;
    if (kind == "divide") total -= static_cast<double>(columns) * std::log(settings.at("by"));
    if (kind == "standardise") total -= arrays.at("deviation").log().sum().item<double>();
    if (!arrays.contains("forward")) continue;
    const auto gains = torch::linalg_svdvals(arrays.at("forward"));
    if ((gains > 1e-9 * gains.max()).sum().item<int64_t>() < columns) return std::nullopt;
    total += gains.log().sum().item<double>();
  }
  return total;
}

std::pair<Dataset, Dataset> training_features(Model& model, const Dataset& training,
                                              const Dataset& validation, uint64_t seed) {
  const auto codes = features(model, training);
  return validation.rows() > 0 ? std::pair(codes, features(model, validation)) : split(codes, 0.2, seed);
}

}  // namespace harmonium::cli
