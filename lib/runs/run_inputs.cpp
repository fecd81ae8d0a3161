#include "runs/run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/named.hpp"
#include "data/splits.hpp"
#include "harmonium/registry.hpp"
#include "ranks/transport.hpp"
#include "registry/trial_options.hpp"
#include "saved/model_spec.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// The model's visible units, before their number is known; empty if only the real size will do.
Layer kind_of_units(const ModelSpec& model) {
  try {
    const auto name = model_name(model);
    return make_model(name, trial_options(name, {}))->visible_layer();
  } catch (const std::exception&) {
    return {};
  }
}

/// Validation needs few patches.
RunData run_data(const Splits& raw, Preprocessing steps, Splits ready) {
  constexpr int64_t most_patches = 10'000;
  auto& validation = ready.validation;
  if (validation.rows() != raw.validation.rows())
    validation = validation.select(torch::arange(std::min(most_patches, validation.rows())));
  return {{{"data checksum", checksum(raw.training)}, {"validation checksum", checksum(raw.validation)}},
          std::move(steps),
          ready};
}

}  // namespace

Options with_shape(Options options, const std::vector<int64_t>& shape) {
  if (!options.has("shape")) options.set("shape", shape);
  return options;
}

RunData read_run_data(const RunSpec& run, const ModelSpec& model) {
  const auto seed = run.training.seed;
  const auto raw = read_training_splits(run.data, seed);
  const auto steps = fit_preprocessing(run.data, raw.training,
                                       find_named(run.data.source) ? kind_of_units(model) : Layer(), seed);
  return run_data(raw, steps, preprocessed(steps, raw, seed));
}

RunInputs::RunInputs(const RunSpec& run) {
  if (run.model.params.empty()) {
    const auto given = read_run_data(run, run.model);
    saved = new_model(run.model, with_shape(run.model.options, given.ready.training.shape));
    saved.preprocessing = given.steps;
    set_up(run, given);
    return;
  }
  const auto raw = read_training_splits(run.data, run.training.seed);
  saved = open_model(run.model, torch::kFloat);
  saved.model->train();
  set_up(run, run_data(raw, {}, prepare(saved, run.data, raw, run.training.seed)));
}

RunInputs::RunInputs(const RunSpec& run, SavedModel model, const RunData& given) : saved(std::move(model)) {
  set_up(run, given);
}

void RunInputs::set_up(const RunSpec& run, const RunData& given) {
  checksums_ = given.checksums;
  data = given.ready.training;
  validation = given.ready.validation;
  objective_options = run.objective_options;
  objective = make_objective(run.objective, *saved.model, objective_options);
  const bool denoising = run.objective == "dsm" || run.objective == "harmonium/dsm";
  const auto& used = objective_options.used();
  saved.training_noise = denoising && used.contains("sigma") ? parse<double>(used.at("sigma")).value() : 0;
}

Settings RunInputs::settings(const RunSpec& run, const TrainOptions& options) const {
  Settings settings = checksums_;
  const auto set = [&](const std::string& name, auto&& value) {
    settings[name] = fmt::format("{}", std::forward<decltype(value)>(value));
  };
  set("model", saved.name.substr(saved.name.rfind('/') + 1));
  set("objective", run.objective);
  for (const auto& [name, value] : saved.options.used()) set("model." + name, value);
  for (const auto& [name, value] : objective_options.used()) set("objective." + name, value);
  for (size_t k = 0; k < run.layers.size(); ++k) {
    for (const auto& [name, value] : run.layers[k].given())
      set(fmt::format("layer{}.{}", k + 1, name), value);
  }
  set("init", run.model.params);
  set("data", run.data.source);
  set("validation", run.data.validation);
  set("validation-labels", run.data.validation_labels);
  set("validation-weights", run.data.validation_weights);
  set("started in", std::filesystem::relative(".", run.out).string());
  set("separator", run.data.reading.separator);
  set("decimal", run.data.reading.decimal);
  set("header", run.data.reading.header);
  set("skip-lines", run.data.reading.skip_lines);
  set("drop-missing", run.data.reading.drop_missing);
  set("preprocessed", run.data.preprocessed);
  set("transpose", run.data.reading.transpose);
  set("labels", run.data.reading.labels);
  set("weights", run.data.reading.weights);
  set("drop-columns", join_list(run.data.reading.drop_columns));
  std::vector<std::string> steps;
  for (const auto& step : saved.preprocessing.steps()) {
    auto& text = steps.emplace_back(step.kind);
    for (const auto& [name, value] : step.settings) text += fmt::format(" {}={}", name, value);
  }
  set("preprocessing", fmt::join(steps, ", "));
  set("rows", data.rows());
  set("dtype", saved.model->tensor_options().dtype() == torch::kDouble ? "float64" : "float32");
  set("path", run.model.path);
  set("threads", at::get_num_threads());
  set("ranks", ranks::count());
  set("device", run.model.device);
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

Splits splits_of_run(const RunSpec& run, SavedModel saved, const Splits& raw) {
  return run.data.preprocessed && !run.model.params.empty()
             ? prepare(saved, run.data, raw, run.training.seed)
             : preprocessed(saved.preprocessing, raw, run.training.seed);
}

RunSpec reading_of(Settings settings) {
  return {.model = {.params = settings["init"]},
          .data = {.source = settings["data"],
                   .reading = {.transpose = settings["transpose"] == "true",
                               .labels = settings["labels"],
                               .weights = settings["weights"],
                               .drop_columns = split_list(settings["drop-columns"]),
                               .drop_missing = settings["drop-missing"] == "true",
                               .separator = settings["separator"],
                               .decimal = settings["decimal"],
                               .header = settings["header"],
                               .skip_lines = parse<int64_t>(settings["skip-lines"]).value_or(0)},
                   .preprocessed = settings["preprocessed"] == "true",
                   .validation = settings["validation"],
                   .validation_labels = settings["validation-labels"],
                   .validation_weights = settings["validation-weights"]},
          .training = {.seed = parse<uint64_t>(settings["seed"]).value_or(0)}};
}

}  // namespace harmonium::detail
