#include "run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/named.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "model/trial_options.hpp"
#include "ranks/transport.hpp"
#include "splits.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

/// The model's visible units, before their number is known; empty if only the real size will do.
Layer kind_of_units(const Arguments& arguments) {
  try {
    const auto name = model_name(arguments);
    return make_model(name, detail::trial_options(name, {}))->visible_layer();
  } catch (const std::exception&) {
    return {};
  }
}

Options with_shape(Options options, const Dataset& data) {
  if (!options.has("shape")) options.set("shape", data.shape);
  return options;
}

}  // namespace

RunInputs::RunInputs(const Arguments& arguments) : objective_options(arguments.objective_options) {
  const auto [raw, raw_validation, no_test] = read_splits(arguments, /*with_test=*/false);
  checksums_ = {{"data checksum", checksum(raw)}, {"validation checksum", checksum(raw_validation)}};
  if (arguments.params.empty()) {
    const auto preprocessing = fit_preprocessing(
        arguments, raw, detail::find_named(arguments.data) ? kind_of_units(arguments) : Layer());
    data = preprocessing.apply(raw, arguments.seed);
    saved = new_model(arguments, with_shape(arguments.model_options, data));
    saved.preprocessing = preprocessing;
  } else {
    saved = open_model(arguments, torch::kFloat);
    saved.model->train();
    data = preprocess_for(saved, arguments, raw);
  }
  if (raw_validation.rows() > 0) {
    const bool ready = arguments.preprocessed && !arguments.params.empty();
    validation = ready
                     ? raw_validation
                     : preprocessed(saved.preprocessing, {{}, raw_validation, {}}, arguments.seed).validation;
    constexpr int64_t most_patches = 10'000;
    if (validation.rows() != raw_validation.rows())
      validation = validation.select(torch::arange(std::min(most_patches, validation.rows())));
  }
  objective = make_objective(arguments.objective, *saved.model, objective_options);
  const bool denoising = arguments.objective == "dsm" || arguments.objective == "harmonium/dsm";
  const auto& used = objective_options.used();
  saved.training_noise =
      denoising && used.contains("sigma") ? detail::parse<double>(used.at("sigma")).value() : 0;
}

Settings RunInputs::settings(const Arguments& arguments, const TrainOptions& options) const {
  Settings settings = checksums_;
  const auto set = [&](const std::string& name, auto&& value) {
    settings[name] = fmt::format("{}", std::forward<decltype(value)>(value));
  };
  set("model", saved.name.substr(saved.name.rfind('/') + 1));
  set("objective", arguments.objective);
  for (const auto& [name, value] : saved.options.used()) set("model." + name, value);
  for (const auto& [name, value] : objective_options.used()) set("objective." + name, value);
  set("init", arguments.params);
  set("data", arguments.data);
  set("validation", arguments.validation);
  set("validation-labels", arguments.validation_labels);
  set("validation-weights", arguments.validation_weights);
  set("started in", std::filesystem::relative(".", arguments.out).string());
  set("separator", arguments.reading.separator);
  set("decimal", arguments.reading.decimal);
  set("header", arguments.reading.header);
  set("skip-lines", arguments.reading.skip_lines);
  set("drop-missing", arguments.reading.drop_missing);
  set("preprocessed", arguments.preprocessed);
  set("transpose", arguments.reading.transpose);
  set("labels", arguments.reading.labels);
  set("weights", arguments.reading.weights);
  set("drop-columns", fmt::join(arguments.reading.drop_columns, ","));
  std::vector<std::string> steps;
  for (const auto& step : saved.preprocessing.steps()) {
    auto& text = steps.emplace_back(step.kind);
    for (const auto& [name, value] : step.settings) text += fmt::format(" {}={}", name, value);
  }
  set("preprocessing", fmt::join(steps, ", "));
  set("rows", data.rows());
  set("dtype", saved.model->tensor_options().dtype() == torch::kDouble ? "float64" : "float32");
  set("path", arguments.path);
  set("threads", at::get_num_threads());
  set("ranks", detail::ranks::count());
  set("device", arguments.device);
  set("seed", options.seed);
  set("epochs", options.epochs);
  set("batch", options.batch);
  set("optimiser", options.optimiser);
  set("lr", options.learning_rate);
  set("momentum", options.momentum);
  set("weight-decay", options.weight_decay);
  set("schedule", options.schedule);
  set("average", options.average);
  set("freeze", fmt::join(std::set(options.frozen.begin(), options.frozen.end()), ","));
  set("monitor", fmt::join(options.monitors, ","));
  set("patience", options.patience);
  set("lbfgs", options.lbfgs_iterations);
  return settings;
}

}  // namespace harmonium::cli
