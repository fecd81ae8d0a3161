#include "harmonium/statistics.hpp"

#include "python/boundary.hpp"
#include "runs/flags.hpp"
#include "runs/statistics/assessing.hpp"
#include "util/random.hpp"

// Tests of fit, comparisons, standard errors and efficiencies.
namespace harmonium::python {
namespace {

auto as_tuple(const Assessment& found, const SavedModel& saved) {
  if (!found.warning.empty()) warn(found.warning);
  const auto listed = [](const std::vector<Assessment::Misfit>& misfits) {
    std::vector<std::tuple<int64_t, int64_t, double, double>> all;
    all.reserve(misfits.size());
    for (const auto& [column, other, z, p] : misfits) all.emplace_back(column, other, z, p);
    return all;
  };
  const auto names = detail::names_of_columns(saved);
  return std::tuple(found.p_value, found.tests, listed(found.columns), listed(found.pairs), found.rows,
                    found.modes, names,
                    detail::verdict_of(found) + "\n" + detail::misfits_of(found, names).text());
}

using Named = std::tuple<std::string, std::shared_ptr<Model>, Preprocessing, std::string>;

auto compared(const std::vector<Named>& models, const detail::Words& flags, const std::string& method,
              int64_t chains, int64_t temperatures) {
  const detail::FixedDraws aside(0);
  std::vector<Candidate> candidates;
  candidates.reserve(models.size());
  for (const auto& [name, model, steps, objective] : models)
    candidates.push_back({name, {"", {}, model, steps}, objective});
  const auto spec = detail::parse_run(flags);
  const auto found =
      compare(candidates, spec.data,
              {.method = method, .chains = chains, .temperatures = temperatures, .seed = spec.training.seed});
  std::vector<std::tuple<std::string, std::string, std::string, double, double, std::string>> differences;
  differences.reserve(found.differences.size());
  for (const auto& [first, second, measure, gap, better] : found.differences)
    differences.emplace_back(first, second, measure, gap.value, gap.error, better);
  return std::pair(differences, found.notes);
}

}  // namespace

void bind_statistics(py::module_& module) {
  module.def(
      "assess",
      [](const std::shared_ptr<Model>& model, const Preprocessing& steps, const Tensor& rows,
         const MaybeTensor& weights, bool weigh_modes, uint64_t seed) {
        return as_tuple(assess(*model, weighted(rows, weights), {weigh_modes, seed}), {"", {}, model, steps});
      },
      Unlocked());
  module.def(
      "assess_raw",
      [](const std::shared_ptr<Model>& model, const Preprocessing& steps, const detail::Words& flags,
         bool weigh_modes) {
        SavedModel saved{"", {}, model, steps};
        const auto spec = detail::parse_run(flags);
        const auto found = assess(saved, spec.data, {weigh_modes, spec.training.seed});
        return as_tuple(found, saved);
      },
      Unlocked());
  module.def("compare", &compared, Unlocked());
  module.def("objective_of_run",
             [](const std::filesystem::path& folder) { return read_settings(folder)["objective"]; });
  module.def(
      "standard_errors",
      [](Model& model, Objective& objective, const Tensor& rows, const MaybeTensor& weights) {
        return standard_errors(model, objective, weighted(rows, weights));
      },
      Unlocked());
  module.def(
      "standard_errors_of",
      [](Model& model, Objective& objective, const Tensor& rows, const MaybeTensor& weights,
         const std::vector<NamedTensors>& gradients) {
        return standard_errors_of(model, objective, weighted(rows, weights), std::ssize(gradients),
                                  [&](int64_t k) { return gradients.at(k); });
      },
      Unlocked());
  module.def("estimators_for", &estimators_for, Unlocked());
  module.def(
      "states_or_samples",
      [](Model& model, int64_t count, uint64_t seed) {
        const auto samples = states_or_samples(model, count, seed);
        return std::pair(samples.values, samples.weights);
      },
      Unlocked());
  module.def(
      "efficiency",
      [](Model& model, Objective& objective, const Tensor& rows, const MaybeTensor& weights, uint64_t seed) {
        const auto [overall, worst, variances, least] =
            efficiency(model, objective, weighted(rows, weights), seed);
        return std::tuple(overall, worst, variances, least);
      },
      Unlocked());
}

}  // namespace harmonium::python
