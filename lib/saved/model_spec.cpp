#include "saved/model_spec.hpp"

#include "derive/stack.hpp"
#include "files/experts.hpp"
#include "harmonium/registry.hpp"
#include "model/layer.hpp"
#include "registry/registry.hpp"
#include "registry/trial_options.hpp"
#include "saved/allocation_limit.hpp"
#include "saved/model_file.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {
namespace detail {
namespace {

/// Gradients, Adam's two moments, the average, the best model and a checkpoint being written.
constexpr double copies_in_training = 12;

void require_room_to_train(double bytes) {
  require_memory(copies_in_training * bytes, "training this model", "make it smaller, as with --hidden");
}

void apply_flags(Model& model, const ModelSpec& spec) {
  if (spec.path != "auto" && spec.path != "general" && spec.path != "sampled")
    fail("the path is '{}', but must be auto, general or sampled", spec.path);
  if (!spec.dtype.empty()) {
    if (spec.dtype != "float32" && spec.dtype != "float64")
      fail("the dtype is '{}', but must be float32 or float64", spec.dtype);
    const auto type = spec.dtype == "float64" ? torch::kDouble : torch::kFloat;
    for (const auto& tensors : {model.parameters(), model.buffers()}) {
      for (const auto& tensor : tensors) {
        if (tensor.is_floating_point()) tensor.set_data(tensor.to(type));
      }
    }
  }
  model.to(chosen_device(spec.device));
  for (auto* part : energies_in(model)) {
    part->force_general_path(spec.path == "general");
    part->force_sampled_path(spec.path == "sampled");
    if (spec.assume_smooth) part->assume_smooth();
  }
  if (spec.noise_level != 0) model.set_level(spec.noise_level);
}

SavedModel open_saved_model(const ModelSpec& spec) {
  auto saved = load_model(spec.params);
  if (!spec.name.empty() && full_model_name(spec.name) != saved.name) {
    fail("{} holds model '{}', not '{}'; leave out --model", spec.params, saved.name, spec.name);
  }
  if (spec.options.given().empty()) return saved;
  Options options;
  for (const auto* source : {&saved.options.given(), &spec.options.given()}) {
    for (const auto& [name, value] : *source) options.set(name, value);
  }
  auto changed = make_model(saved.name, options);
  if (saved.model->is_assumed_smooth()) changed->assume_smooth();
  changed->to(saved.model->tensor_options().dtype().toScalarType());
  try {
    load_state(*changed, named_state(*saved.model));
  } catch (const Error& error) {
    fail("{} does not fit the options given: {}; leave out --hidden or --set", spec.params, error.what());
  }
  return {saved.name, options, changed, saved.preprocessing, saved.training_noise};
}

/// Roth and Black's experts, on grey levels from 0 to 255.
SavedModel open_experts(const ModelSpec& spec) {
  const auto text = read_file(spec.params);
  const auto [alpha, filters] = naming_file(spec.params, [&] { return parse_experts(text); });
  const auto side = filters.size(1);
  Options options = spec.options;
  if (!options.has("shape")) options.set("shape", std::vector{3 * side, 3 * side});
  options.set("hidden", alpha.size(0)).set("size", side);
  const auto model = make_model("harmonium/foe", options);
  model->to(torch::kDouble);
  load_state(*model, {{"W", filters.unsqueeze(1)},
                      {"log_alpha", alpha.log()},
                      {"visible_bias", torch::full({1}, 127.5)},
                      {"log_precision", torch::full({1}, -30.0)}});
  return {"harmonium/foe", options, model, Preprocessing({}, options.shape())};
}

}  // namespace

std::string model_name(const ModelSpec& spec) {
  if (spec.name.empty() && spec.default_name.empty())
    fail("--model is required; choose from {}", fmt::join(model_names(), ", "));
  return spec.name.empty() ? spec.default_name : spec.name;
}

SavedModel new_model(const ModelSpec& spec, const Options& options) {
  SavedModel saved{model_name(spec), options, nullptr};
  {
    const AllocationLimit limit([](size_t bytes) { require_room_to_train(static_cast<double>(bytes)); });
    saved.model = make_model(saved.name, saved.options);
  }
  double numbers = 0;
  for (const auto& parameter : saved.model->parameters()) numbers += static_cast<double>(parameter.numel());
  require_room_to_train(numbers * (spec.dtype == "float64" ? 8 : 4));
  apply_flags(*saved.model, spec);
  return saved;
}

void move_into_instance(SavedModel& saved, const ModelSpec& spec) {
  const auto values = named_state(*saved.model);
  for (const auto& [name, tensor] : named_state(*spec.instance)) {
    if (values.contains(name)) tensor.set_data(tensor.to(values.at(name).options()));
  }
  load_state(*spec.instance, values);
  apply_flags(*spec.instance, spec);
  saved.model = spec.instance;
}

}  // namespace detail

SavedModel open_model(const ModelSpec& spec, torch::ScalarType type_of_bare_arrays) {
  using namespace detail;
  if (spec.params.empty())
    fail("--params is required: a run's folder, a saved model, or bare arrays with --model");
  const bool is_saved = is_saved_model(spec.params);
  auto saved = is_saved                        ? open_saved_model(spec)
               : spec.params.ends_with(".foe") ? open_experts(spec)
                                               : load_parameters(spec.params, model_name(spec), spec.options);
  auto flags = spec;
  if (!is_saved && flags.dtype.empty())
    flags.dtype = type_of_bare_arrays == torch::kDouble ? "float64" : "float32";
  apply_flags(*saved.model, flags);
  saved.model->eval();
  return saved;
}

SavedModel trial_model(const ModelSpec& spec, bool small) {
  if (!spec.params.empty()) return open_model(spec);
  return detail::new_model(
      spec, (small ? detail::small_options : detail::trial_options)(detail::model_name(spec), spec.options));
}

}  // namespace harmonium
