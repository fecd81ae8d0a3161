#include "runs/trivial_model.hpp"

#include <torch/utils.h>

#include "evaluation/rows.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "registry/registry.hpp"
#include "rows/chunks.hpp"

namespace harmonium::detail {
namespace {

/// Whether the model's density at `v` is proportional to exp(`log_p`).
bool has_density(Model& model, const Tensor& v, const Tensor& log_p) {
  try {
    const auto rest = free_energy_or_bound(model, v) + log_p;
    return (rest.max() - rest.min()).item<double>() < 1e-3 + 1e-5 * log_p.abs().max().item<double>();
  } catch (const Error&) {
    return false;  // A conditional cannot be normalised at these parameters.
  }
}

/// Independent units are the model with one parameter as their field and all others zero, if that says so.
bool become_independent(Model& model, const Distribution& trivial) {
  const auto& units = model.visible_layer().front().units;
  auto generator = make_generator(0);
  const auto v = random_states(units, 64, model.tensor_options(), generator);
  auto field = trivial.state().at("centre0");  // The log-probabilities of discrete states.
  if (units.discrete() && units.states == 1) field = field.diff(1, 1) / (1 - low_state(units));
  for (const auto& parameter : model.parameters()) {
    if (parameter.numel() != field.numel()) continue;
    parameter.copy_(field.view_as(parameter));
    if (has_density(model, v, trivial.log_density(v))) return true;
    parameter.zero_();
  }
  return false;
}

/// A Gaussian is the model with all parameters zero, if that is standard normal under its level of noise,
/// after the right whitening.
bool become_gaussian(SavedModel& saved, const Distribution& trivial) {
  auto steps = saved.preprocessing.steps();
  auto generator = make_generator(0);
  const auto v = random_states(saved.model->visible_layer(), 64, saved.model->tensor_options(), generator);
  const double spread = std::hypot(1, saved.model->reads_level() ? saved.model->present_level() : 0);
  if (steps.empty() || steps.back().kind != "zca" ||
      !has_density(*saved.model, v, -0.5 * (v / spread).square().sum(1)))
    return false;
  auto& arrays = steps.back().arrays;
  const auto fitted = [&](const char* name) {
    return trivial.state().at(name).to(arrays.at("mean").options());
  };
  const auto [axes, deviations, unused] = torch::linalg_svd(fitted("factor0") / spread);
  arrays["mean"] = arrays["mean"] + fitted("centre0").matmul(arrays["backward"]);
  arrays["forward"] = arrays["forward"].mm((axes / deviations).mm(axes.t()));
  arrays["backward"] = (axes * deviations).mm(axes.t()).mm(arrays["backward"]);
  saved.preprocessing = saved.preprocessing.with_steps(steps);
  return true;
}

}  // namespace

std::unique_ptr<Distribution> fit_trivial(const RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  const auto& layer = model.visible_layer();
  // A Gaussian needs many rows for each column, and independent units do not.
  const bool continuous = any_units(layer, is_continuous);
  const auto rows = std::max<int64_t>(10'000'000 / width(layer), continuous ? 20 * width(layer) : 5000);
  const VisibleData training(model, spread_rows(inputs.data, rows), /*allow_holes=*/true);
  return fit_distribution(layer, training.batch(0, training.rows()));
}

bool become_trivial(RunInputs& inputs) {
  auto& model = *inputs.saved.model;
  const auto parameters = model.parameters();
  if (!full_model_name(inputs.saved.name).starts_with("harmonium/") || model.visible_layer().size() > 1 ||
      !std::ranges::all_of(parameters, [](const Tensor& parameter) { return parameter.requires_grad(); }))
    return false;
  const torch::NoGradGuard no_gradients;
  const Evaluating evaluating(model);
  const auto trivial = fit_trivial(inputs);
  for (const auto& parameter : parameters) parameter.zero_();
  const auto& units = model.visible_layer().front().units;
  if (has_steps(units)) return become_independent(model, *trivial);
  return is_real(units) && become_gaussian(inputs.saved, *trivial);
}

}  // namespace harmonium::detail
