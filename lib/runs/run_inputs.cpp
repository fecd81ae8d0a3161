#include "runs/run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/named.hpp"
#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "harmonium/registry.hpp"
#include "ranks/transport.hpp"
#include "rows/chunks.hpp"
#include "runs/model_defaults.hpp"
#include "saved/model_spec.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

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
  // On a named set, a seed's parameters are those that follow the small instance's draws.
  const ModelOutline outline(model, /*may_draw=*/find_named(run.data.source).has_value());
  auto steps = fit_for_model(run.data, raw.training, outline.visible, outline.defaults, seed);
  auto ready = preprocessed(steps, raw, seed);
  if (outline.visible.size() > 1 && !steps.steps().empty()) {
    const FixedDraws aside(seed);
    const auto sized = new_model(model, options_for(model.options, outline.defaults, steps, ready.training));
    steps = for_real_units(steps, sized.model->visible_layer());
    ready = preprocessed(steps, raw, seed);
  }
  return run_data(raw, steps, ready);
}

RunInputs::RunInputs(const RunSpec& run) {
  if (run.model.params.empty()) {
    const auto given = read_run_data(run, run.model);
    saved = new_model(run.model, options_for(run.model.options, ModelOutline(run.model).defaults, given.steps,
                                             given.ready.training));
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
  const auto defaults = saved.model->training_defaults();
  target_ = run.target.empty() && defaults.reads_labels ? "-1" : run.target;
  target_weight_ = run.target_weight < 0 ? defaults.target_weight : run.target_weight;
  if (target_.empty() && run.target_weight >= 0)
    fail("--target-weight belongs to a target; add --target COLUMN");
  if (!target_.empty() && target_weight_ > 0) {
    const auto column = find_column(data, target_);
    if (!column)
      fail("--target must be a column's number or one of {}, and is '{}'", data.column_names, target_);
    objective = with_target(objective, *column, target_weight_);
  }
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
  if (run.data.reading.text) set("text", true);
  if (run.data.reading.lags > 0) set("lags", run.data.reading.lags);
  if (!run.data.kinds.empty()) set("kinds", join_list(run.data.kinds));
  if (!target_.empty()) {
    set("target", target_);
    set("target-weight", target_weight_);
  }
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
                               .skip_lines = parse<int64_t>(settings["skip-lines"]).value_or(0),
                               .text = settings["text"] == "true",
                               .lags = parse<int64_t>(settings["lags"]).value_or(0)},
                   .preprocessed = settings["preprocessed"] == "true",
                   .validation = settings["validation"],
                   .validation_labels = settings["validation-labels"],
                   .validation_weights = settings["validation-weights"]},
          .training = {.seed = parse<uint64_t>(settings["seed"]).value_or(0)}};
}

}  // namespace harmonium::detail
