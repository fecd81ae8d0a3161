#include <sstream>

#include "formulas/notation.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/check.hpp"
#include "harmonium/conditioning.hpp"
#include "harmonium/couplings.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/formulas.hpp"
#include "harmonium/levels.hpp"
#include "harmonium/measurements.hpp"
#include "harmonium/operation.hpp"
#include "harmonium/sampled.hpp"
#include "python/boundary.hpp"

// What follows from an energy. A struct crosses as a tuple of its fields, which Python names.
namespace harmonium::python {
namespace {

using Sampler = std::tuple<std::string, int64_t, bool, int64_t, double, double, std::optional<double>,
                           std::optional<std::pair<double, double>>>;
using ChainState = std::array<MaybeTensor, 6>;

SamplerOptions sampler_of(const Sampler& fields) { return std::make_from_tuple<SamplerOptions>(fields); }

/// `watcher` must outlive the result.
std::function<void(double)> progress_of(const py::handle& watcher) {
  return [watcher](double share) { in_python([&] { watcher.attr("show")(share); }); };
}

void bind_quantities(py::module_& module) {
  for (const auto& [name, function] : {std::pair("free_energy", &free_energy),
                                       {"score", &score},
                                       {"encode", &encode},
                                       {"decode", &decode},
                                       {"contraction", &contraction}})
    module.def(name, function, Unlocked());
  for (const auto& [name, function] : {std::pair("free_energy_at", &free_energy_at),
                                       {"score_at", &score_at},
                                       {"flip_differences_at", &flip_differences_at}})
    module.def(name, function, Unlocked());
  module.def(
      "slopes_at",
      [](Model& model, const Tensor& v, const Tensor& levels) {
        const auto [slope, by_level] = slopes_at(model, v, levels);
        return std::pair(slope, by_level);
      },
      Unlocked());
  module.def(
      "draw_levels",
      [](Model& model, int64_t rows, Generator generator) { return draw_levels(model, rows, generator); },
      Unlocked());
  module.def("log_partition", &log_partition, Unlocked());
  module.def("score_along", &score_along, Unlocked());
  module.def("count_differences", &count_differences, Unlocked());
  module.def("reconstruction_loss", &reconstruction_loss, Unlocked());
  module.def("log_conditional", &log_conditional, Unlocked());
  module.def("is_exact", &is_exact, Unlocked());
  module.def("require_smooth", &require_smooth, Unlocked());
  module.def(
      "score_terms",
      [](Model& model, const Tensor& v) {
        const auto [error, variance, curvature] = score_terms(model, v);
        return std::tuple(error, variance, curvature);
      },
      Unlocked());
  module.def(
      "flip_differences",
      [](Model& model, const Tensor& v, const MaybeTensor& units) {
        return flip_differences(model, v, units.value_or(Tensor()));
      },
      Unlocked());
  module.def(
      "couplings",
      [](Model& model, const MaybeTensor& rows) { return couplings(model, rows.value_or(Tensor())); },
      Unlocked());
  module.def("pair_scores", &pair_scores, Unlocked());

  py::class_<Conditional>(module, "Conditional", "Independent units of one block, given the other layer.")
      .def("mean", &Conditional::mean, Unlocked())
      .def("log_normaliser", &Conditional::log_normaliser, Unlocked())
      .def("expected_statistic", &Conditional::expected_statistic, Unlocked())
      .def("covariance", &Conditional::covariance, Unlocked());
  py::class_<Conditionals>(module, "Conditionals")
      .def("block", &Conditionals::operator[], py::return_value_policy::reference_internal)
      .def("mean", &Conditionals::mean, Unlocked())
      .def(
          "sample", [](const Conditionals& all, Generator generator) { return all.sample(generator); },
          Unlocked());
  module.def("hidden_given", &hidden_given, Unlocked());
  module.def("visible_given", &visible_given, Unlocked());
}

template <typename Result>
std::function<Result(const std::vector<Tensor>&)> from_python(const py::object& function) {
  if (function.is_none()) return {};
  return [held = hold(function)](const std::vector<Tensor>& x) {
    return in_python([&] { return (*held)(x).template cast<Result>(); });
  };
}

void bind_operations(py::module_& module) {
  module.def(
      "register_operation", [](const std::string& name, const py::object& value, const py::object& slopes) {
        const auto operation =
            register_operation(name, {from_python<Tensor>(value), from_python<std::vector<Tensor>>(slopes)});
        return py::cpp_function([operation](const std::vector<Tensor>& x) { return operation(x); });
      });
}

void bind_sampling(py::module_& module) {
  module.def(
      "advance",
      [](Model& model, const ChainState& given, int64_t steps, Generator generator, const Sampler& sampler) {
        const auto part = [&](size_t i) { return given.at(i).value_or(Tensor()); };
        const auto [v, step_size, replicas, acceptance, hidden, held] =
            advance(model, {part(0), part(1), part(2), part(3), part(4), part(5)}, steps, generator,
                    sampler_of(sampler));
        return std::tuple(v, step_size, replicas, acceptance, hidden, held);
      },
      Unlocked());
  module.def(
      "draw_samples",
      [](Model& model, int64_t count, int64_t steps, const Sampler& sampler, const MaybeTensor& start,
         uint64_t seed, bool temper, const py::handle& watcher) {
        const auto samples = draw_samples(
            model, {count, steps, sampler_of(sampler), start ? Dataset(*start) : Dataset(), seed, temper},
            {.on_progress = progress_of(watcher)});
        return std::tuple(samples.v, samples.sampler.method,
                          std::max(samples.sampler.temperatures, samples.annealing_steps), samples.r_hat,
                          samples.effective_sample_size, samples.mixed, !temper || samples.unadjusted(),
                          samples.unadjusted());
      },
      Unlocked());
  module.def(
      "condition_on",
      [](Model& model, const Tensor& v, Generator generator, int64_t draws, int64_t steps, int64_t chains,
         const Sampler& sampler, bool temper, bool keep_unmixed) {
        const auto [mean, drawn, exact, mixed, r_hat, size] = condition_on(
            model, v, generator, {draws, steps, chains, sampler_of(sampler), {}, temper, keep_unmixed});
        return std::tuple(mean, drawn, exact, mixed, r_hat, size);
      },
      Unlocked());
  module.def(
      "log_likelihood",
      [](Model& model, const Tensor& rows, const MaybeTensor& weights, const std::string& method,
         int64_t chains, int64_t temperatures, uint64_t seed, const py::handle& watcher) {
        const auto result = log_likelihood(model, weighted(rows, weights),
                                           {.method = method,
                                            .chains = chains,
                                            .temperatures = temperatures,
                                            .seed = seed,
                                            .on_progress = progress_of(watcher)});
        if (!result.warning.empty()) warn(result.warning);
        return std::tuple(result.log_likelihood.value, result.log_z.value, result.log_z.error,
                          result.row_error, result.method, result.bound, result.converged, result.bracket,
                          result.own_log_z ? std::optional(result.own_log_z->value) : std::nullopt);
      },
      Unlocked());
  module.def(
      "to_units", [](const Model& model, const Tensor& rows) { return to_batch(model, rows).values; },
      Unlocked());
}

auto as_tuple(const CheckReport& report) {
  std::vector<std::tuple<std::string, std::string, std::string, double, double, std::string>> rows;
  rows.reserve(report.rows.size());
  for (const auto& [name, parameters, status, error, tolerance, detail] : report.rows)
    rows.emplace_back(name, parameters, status, error, tolerance, detail);
  return std::tuple(static_cast<bool>(report), rows, (std::ostringstream() << report).str());
}

void bind_inspection(py::module_& module) {
  module.def(
      "check",
      [](Model& model, const std::vector<std::string>& objectives, uint64_t seed) {
        return as_tuple(check(model, {objectives, seed}));
      },
      Unlocked());
  module.def(
      "check_objective",
      [](Model& model, Objective& objective, uint64_t seed) {
        return as_tuple(check(model, objective, seed));
      },
      Unlocked());
  module.def("self_check", &self_check, Unlocked());
  module.def(
      "explain",
      [](Model& model) {
        const auto explanation = explain(model);
        std::map<std::string, std::tuple<std::string, std::string, std::string>> routes;
        for (const auto& [name, route] : explanation.routes)
          routes[name] = {route.path, route.reason, route.cost};
        return std::tuple(explanation.hidden_families, explanation.visible_families, routes,
                          explanation.order, explanation.exact, explanation.assumed_smooth);
      },
      Unlocked());
  module.def(
      "explain_objective",
      [](Model& model, const Objective& objective) {
        const auto [path, reason, cost] = explain_objective(model, objective);
        return std::tuple(path, reason, cost);
      },
      Unlocked());
  module.def(
      "explain_step",
      [](Model& model) {
        const auto step = explain_step(model);
        std::vector<std::tuple<std::string, std::string, double, std::string, std::string>> terms;
        terms.reserve(step.terms.size());
        for (const auto& [term, route, gradients, operation, remedy] : step.terms)
          terms.emplace_back(term, route, gradients, operation, remedy);
        return std::pair(step.gradients, terms);
      },
      Unlocked());
  module.def("explain_tapes", &explain_tapes, Unlocked());
  module.def("formulas_as_text", &formulas_as_text, Unlocked());
  module.def("formulas_as_latex", &formulas_as_latex, Unlocked());
  module.def(
      "formulas_as_mathml",
      [](Model& model) {
        std::vector<std::tuple<std::string, std::vector<std::string>, std::string>> passages;
        for (const auto& [title, equations, note] : detail::typeset(model, detail::mathml_notation))
          passages.emplace_back(title, equations, note);
        return passages;
      },
      Unlocked());
}

}  // namespace

void bind_derived(py::module_& module) {
  bind_quantities(module);
  bind_operations(module);
  bind_sampling(module);
  bind_inspection(module);
}

}  // namespace harmonium::python
