#include "runs/run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/named.hpp"
#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "files/staged_file.hpp"
#include "harmonium/registry.hpp"
#include "ranks/transport.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "runs/application.hpp"
#include "runs/model_defaults.hpp"
#include "runs/run_penalties.hpp"
#include "saved/model_spec.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

Settings checksums_of(const Splits& raw) {
  Settings sums{{"data checksum", checksum(raw.training)}, {"validation checksum", checksum(raw.validation)}};
  if (!raw.training.column_names.empty()) sums["columns"] = join_list(raw.training.column_names);
  return sums;
}

/// Validation needs few patches.
Splits with_few_patches(const Splits& raw, Splits ready) {
  constexpr int64_t most_patches = 10'000;
  auto& validation = ready.validation;
  if (validation.rows() != raw.validation.rows())
    validation = validation.select(torch::arange(std::min(most_patches, validation.rows())));
  return ready;
}

/// Notes how the training file was read, and how to know it again.
Preprocessing with_origin_of(const Preprocessing& steps, const Splits& raw, const ReadOptions& reading) {
  auto origin = steps.origin();
  origin.missing = reading.missing;
  if (raw.training.values.defined() && find_step(steps, "patches") == nullptr) {
    const bool one_file = raw.validation.source_rows.defined();
    origin.fingerprint = fingerprint(
        {chosen_columns(steps, raw.training), one_file ? chosen_columns(steps, raw.validation) : Dataset()});
  }
  return steps.with_origin(origin);
}

/// For a new model: the steps that the flags, the model and the data call for.
Preprocessing fit_for_model(const DataSpec& spec, Dataset raw, const Layer& visible,
                            const TrainingDefaults& defaults, uint64_t seed) {
  Application::Steps steps;
  if (spec.reading.lags > 0) steps.last.push_back({"lags", {{"count", spec.reading.lags}}});
  for (const auto& application : applications()) application->fit_steps(spec, visible, defaults, raw, steps);
  const auto numeric =
      fit_preprocessing(spec, raw, defaults.reads_tables ? Layer() : visible, seed, defaults);
  for (const auto& part : {numeric.steps(), steps.last})
    std::ranges::copy(part, std::back_inserter(steps.first));
  return numeric.with_steps(steps.first);
}

}  // namespace

Options with_shape(Options options, const std::vector<int64_t>& shape) {
  if (!options.has("shape")) options.set("shape", shape);
  return options;
}

RunData read_run_data(const RunSpec& run, const ModelSpec& model, const AutoDefaults& auto_defaults) {
  const auto seed = run.training.seed;
  auto sources = run.data;
  auto raw = read_training_splits(sources, seed);
  // Every category must get a state, even one that only held-out rows have.
  auto fitted_to = sources.reading.text ? raw.training : Dataset();
  if (fitted_to.values.defined()) fitted_to.values = fitted_to.values.clone();
  if (auto_defaults.held_out) hold_out(raw, sources, seed);
  // On a named set, a seed's parameters are those that follow the small instance's draws.
  const ModelOutline outline(model, /*may_draw=*/find_named(run.data.source).has_value());
  auto defaults = outline.defaults();
  // A level of noise, or a frozen value, is meant in the data's own units.
  if (!auto_defaults.model || run.objective_options.has("sigma") || !run.training.frozen.empty())
    defaults.input = TrainingDefaults::Input::as_given;
  // A table that an earlier release began to learn keeps the kinds and the bins that it was given then.
  const bool has_steps_already = defaults.reads_tables && run.resume &&
                                 sources.reading.reader < latest_reader &&
                                 file_exists(Path(run.out) / "model.safetensors");
  auto steps = has_steps_already
                   ? load_model(run.out).preprocessing
                   : with_origin_of(fit_for_model(sources, fitted_to.rows() > 0 ? fitted_to : raw.training,
                                                  outline.visible, defaults, seed),
                                    raw, sources.reading);
  if (auto_defaults.held_out && sources.validation.empty() && raw.validation.rows() == 0 &&
      find_step(steps, "patches") != nullptr) {
    raw.validation = raw.training;  // Too few pictures to spare one, so other patches of them must do.
    sources.validation = sources.source;
  }
  const auto checksums = checksums_of(raw);
  auto ready = preprocessed(
      steps, raw, seed, /*in_place=*/outline.visible.size() < 2 && find_step(steps, "patches") == nullptr);
  for (const auto& application : applications()) application->clean(defaults, steps, ready);
  if (outline.visible.size() > 1 && !steps.steps().empty() && !defaults.reads_tables) {
    const FixedDraws aside(seed);
    const auto sized = new_model(model, options_for(model, defaults, steps, ready));
    steps = for_real_units(steps, sized.model->visible_layer());
    ready = preprocessed(steps, raw, seed);
  }
  return {checksums, steps, with_few_patches(raw, ready), sources.validation};
}

RunInputs::RunInputs(const RunSpec& run, const AutoDefaults& open, const Settings& resumed)
    : spec(run), auto_defaults(open) {
  const auto seed = run.training.seed;
  if (run.model.params.empty()) {
    const auto given = read_run_data(run, run.model, auto_defaults);
    const auto& rows = given.ready.training;
    require_table(rows);
    const auto model = with_levels_chosen(run, resumed);
    auto defaults = ModelOutline(model).defaults({all_rows(rows), rows.values.size(1)});
    if (!auto_defaults.model) defaults.model_options = {};
    saved = new_model(model, options_for(model, defaults, given.steps, given.ready));
    saved.preprocessing = given.steps;
    set_up(given, resumed);
    return;
  }
  auto raw = read_training_splits(run.data, seed);
  if (auto_defaults.held_out) hold_out(raw, spec.data, seed);
  saved = open_model(run.model, torch::kFloat);
  if (run.model.instance) move_into_instance(saved, run.model);
  saved.model->train();
  set_up({checksums_of(raw),
          {},
          with_few_patches(raw, prepare(saved, run.data, raw, seed)),
          spec.data.validation},
         resumed);
}

RunInputs::RunInputs(const RunSpec& run, SavedModel model, const RunData& given)
    : spec(run), saved(std::move(model)) {
  set_up(given);
}

void RunInputs::set_up(const RunData& given, const Settings& resumed) {
  checksums_ = given.checksums;
  data = given.ready.training;
  validation = given.ready.validation;
  require_table(data);
  if (!given.held_out.empty()) spec.data.validation = given.held_out;
  spec = with_earlier_choices(spec, resumed);
  choose_estimator(spec, *saved.model, data, auto_defaults);
  const auto& run = spec;
  objective = make_objective(run.objective, *saved.model, run.objective_options);
  const auto defaults = saved.model->training_defaults({all_rows(data), data.values.size(1)});
  target_ = run.target.empty() && defaults.reads_labels ? "-1" : run.target;
  target_weight_ = run.target_weight < 0 ? defaults.target_weight : run.target_weight;
  if (target_.empty() && run.target_weight >= 0)
    fail("--target-weight belongs to a target; add --target COLUMN");
  if (!target_.empty() && target_weight_ > 0) {
    target_column = find_column(data, target_);
    if (!target_column)
      fail("--target must be a column's number or one of {}, and is '{}'", data.column_names, target_);
    if (objective->traits().updates_itself) {
      warn("this objective has no loss to add the target's term to; predict works for any column without it");
      target_column.reset();
    } else {
      objective = with_target(objective, *target_column, target_weight_);
    }
  }
  for (const auto& application : applications()) application->settle(*this);
  const bool denoising =
      (run.objective == "dsm" || run.objective == "harmonium/dsm") && !saved.model->reads_level();
  const auto& used = run.objective_options.used();
  saved.training_noise = denoising && used.contains("sigma") ? parse<double>(used.at("sigma")).value() : 0;
}

Settings RunInputs::settings(const TrainOptions& options) const {
  auto run = spec;
  run.training = options;
  const std::set frozen(options.frozen.begin(), options.frozen.end());
  run.training.frozen.assign(frozen.begin(), frozen.end());
  auto settings = saved_settings(run, data.sites.has_value());
  settings.insert(checksums_.begin(), checksums_.end());
  const auto set = [&](const std::string& name, auto&& value) {
    settings[name] = fmt::format("{}", std::forward<decltype(value)>(value));
  };
  set("model", saved.name.substr(saved.name.rfind('/') + 1));
  for (const auto& [name, value] : saved.options.used()) set("model." + name, value);
  for (const auto& [name, value] : spec.objective_options.used()) set("objective." + name, value);
  if (saved.model->reads_level() && !spec.objective_options.has("sigma") &&
      settings["objective"].ends_with("dsm"))
    settings.erase("objective.sigma");  // The model's levels take its place.
  for (size_t k = 0; k < run.layers.size(); ++k) {
    for (const auto& [name, value] : run.layers[k].given())
      set(fmt::format("layer{}.{}", k + 1, name), value);
  }
  if (!auto_defaults.text().empty()) set("defaults", auto_defaults.text());
  set("started in", std::filesystem::relative(".", run.out).string());
  settings.merge(settings_of(options.penalties));
  if (!target_.empty()) {
    set("target", target_);
    set("target-weight", target_weight_);
  }
  std::vector<std::string> steps;
  for (const auto& step : saved.preprocessing.steps()) {
    auto& text = steps.emplace_back(step.kind);
    for (const auto& [name, value] : step.settings) text += fmt::format(" {}={}", name, value);
  }
  set("preprocessing", fmt::join(steps, ", "));
  set("rows", all_rows(data));
  set("dtype", saved.model->tensor_options().dtype() == torch::kDouble ? "float64" : "float32");
  if (saved.model->is_assumed_smooth()) set("assume-smooth", true);
  set("threads", at::get_num_threads());
  set("ranks", ranks::count());
  return settings;
}

Splits splits_of_run(const RunSpec& run, SavedModel saved, const Splits& raw) {
  return run.data.preprocessed && !run.model.params.empty()
             ? prepare(saved, run.data, raw, run.training.seed)
             : preprocessed(saved.preprocessing, raw, run.training.seed);
}

}  // namespace harmonium::detail
