#include "runs/run_inputs.hpp"

#include <ATen/Parallel.h>

#include "data/alignment.hpp"
#include "data/named.hpp"
#include "data/raw_table.hpp"
#include "data/splits.hpp"
#include "data/tables/columns.hpp"
#include "files/staged_file.hpp"
#include "harmonium/registry.hpp"
#include "ranks/transport.hpp"
#include "registry/trial_options.hpp"
#include "rows/chunks.hpp"
#include "runs/model_defaults.hpp"
#include "runs/run_penalties.hpp"
#include "saved/model_spec.hpp"
#include "training/holes.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

Settings checksums_of(const Splits& raw) {
  Settings sums{{"data checksum", checksum(raw.training)}, {"validation checksum", checksum(raw.validation)}};
  if (!raw.training.column_names.empty()) sums["columns"] = join_list(raw.training.column_names);
  return sums;
}

bool takes_option(const ModelSpec& model, const std::string& option) {
  const FixedDraws aside(0);
  try {
    return trial_options(model_name(model), {}).has(option);
  } catch (const std::exception&) {
    return false;  // A fault of the model shows again when the real one is made.
  }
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

/// Makes holes of the few numbers that lie twenty ranges beyond all the others. They are slips more often
/// than not, and would bend the model around themselves.
void blank_strays(Splits& ready, const Columns& columns) {
  for (int64_t column = 0; column < columns.count(); ++column) {
    const auto cells = ready.training.values.select(1, column);
    const auto sorted = std::get<0>(cells.masked_select(~cells.isnan()).sort());
    if (columns.kind(column) != Columns::Kind::real || sorted.numel() < 4 * fewest_rows_shown) continue;
    const auto low = sorted[fewest_rows_shown - 1], high = sorted[-fewest_rows_shown],
               reach = 20 * (high - low).clamp_min(1);
    for (const auto* part : {&ready.training, &ready.validation}) {
      if (part->rows() == 0) continue;
      const auto x = part->values.select(1, column), strays = (x < low - reach) | (x > high + reach);
      for (const auto& row : strays.nonzero().slice(0, 0, fewest_rows_shown).unbind())
        warn(fmt::format("row {}, {} lies far beyond all the others, so training takes it for a hole",
                         source_row(*part, row.item<int64_t>()), describe_column(*part, column)));
      x.masked_fill_(strays, NAN);
    }
  }
}

}  // namespace

Options with_shape(Options options, const std::vector<int64_t>& shape) {
  if (!options.has("shape")) options.set("shape", shape);
  return options;
}

RunData read_run_data(const RunSpec& run, const ModelSpec& model, const AutoDefaults& latitude) {
  const auto seed = run.training.seed;
  auto sources = run.data;
  auto raw = read_training_splits(sources, seed);
  // Every category must get a state, even one that only held-out rows have.
  auto fitted_to = sources.reading.text ? raw.training : Dataset();
  if (fitted_to.values.defined()) fitted_to.values = fitted_to.values.clone();
  if (latitude.held_out) hold_out(raw, sources, seed);
  // On a named set, a seed's parameters are those that follow the small instance's draws.
  const ModelOutline outline(model, /*may_draw=*/find_named(run.data.source).has_value());
  auto defaults = outline.defaults();
  if (raw.training.sites && !outline.visible.empty() && outline.visible.front().units.states == 1)
    fail("an alignment needs a model of one-hot units, such as potts or sequence-rbm");
  // A level of noise, or a frozen value, is meant in the data's own units.
  if (!latitude.model || run.objective_options.has("sigma") || !run.training.frozen.empty())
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
  if (latitude.held_out && sources.validation.empty() && raw.validation.rows() == 0 &&
      find_step(steps, "patches") != nullptr) {
    raw.validation = raw.training;  // Too few pictures to spare one, so other patches of them must do.
    sources.validation = sources.source;
  }
  const auto checksums = checksums_of(raw);
  auto ready = preprocessed(
      steps, raw, seed, /*in_place=*/outline.visible.size() < 2 && find_step(steps, "patches") == nullptr);
  if (const auto columns = Columns::of(steps); columns && defaults.keeps_numbers)
    blank_strays(ready, *columns);
  if (outline.visible.size() > 1 && !steps.steps().empty() && !defaults.reads_tables) {
    const FixedDraws aside(seed);
    const auto sized = new_model(model, options_for(model.options, defaults, steps, ready));
    steps = for_real_units(steps, sized.model->visible_layer());
    ready = preprocessed(steps, raw, seed);
  }
  return {checksums, steps, with_few_patches(raw, ready), sources.validation};
}

RunInputs::RunInputs(const RunSpec& run, const AutoDefaults& open, const Settings& resumed)
    : spec(run), latitude(open) {
  const auto seed = run.training.seed;
  if (run.model.params.empty()) {
    const auto given = read_run_data(run, run.model, latitude);
    const auto& rows = given.ready.training;
    require_table(rows);
    auto defaults = ModelOutline(run.model).defaults({rows.rows(), rows.values.size(1)});
    if (!latitude.model) defaults.model_options = {};
    if (rows.sites && !defaults.reads_states) defaults.reads_states = takes_option(run.model, "states");
    saved = new_model(run.model, options_for(run.model.options, defaults, given.steps, given.ready));
    saved.preprocessing = given.steps;
    set_up(given, resumed);
    return;
  }
  auto raw = read_training_splits(run.data, seed);
  if (latitude.held_out) hold_out(raw, spec.data, seed);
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
  choose_estimator(spec, *saved.model, data, latitude);
  const auto& run = spec;
  objective = make_objective(run.objective, *saved.model, run.objective_options);
  const auto defaults = saved.model->training_defaults({data.rows(), data.values.size(1)});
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
  if (data.sites && ignores_gaps(*data.sites) && has_holes(data) &&
      can_skip_missing(*saved.model, *objective))
    spec.training.skip_missing = true;
  const bool denoising = run.objective == "dsm" || run.objective == "harmonium/dsm";
  const auto& used = run.objective_options.used();
  saved.training_noise = denoising && used.contains("sigma") ? parse<double>(used.at("sigma")).value() : 0;
}

Settings RunInputs::settings(const TrainOptions& options) const {
  const auto& run = spec;
  Settings settings = checksums_;
  const auto set = [&](const std::string& name, auto&& value) {
    settings[name] = fmt::format("{}", std::forward<decltype(value)>(value));
  };
  set("model", saved.name.substr(saved.name.rfind('/') + 1));
  set("objective", run.objective);
  for (const auto& [name, value] : saved.options.used()) set("model." + name, value);
  for (const auto& [name, value] : run.objective_options.used()) set("objective." + name, value);
  for (size_t k = 0; k < run.layers.size(); ++k) {
    for (const auto& [name, value] : run.layers[k].given())
      set(fmt::format("layer{}.{}", k + 1, name), value);
  }
  if (!latitude.text().empty()) set("defaults", latitude.text());
  set("init", run.model.params);
  set("data", run.data.source);
  set("validation", run.data.validation);
  set("validation-labels", run.data.validation_labels);
  set("validation-weights", run.data.validation_weights);
  set("started in", std::filesystem::relative(".", run.out).string());
  if (run.data.reading.reader > 1) set("reader", run.data.reading.reader);
  set("separator", run.data.reading.separator);
  set("decimal", run.data.reading.decimal);
  set("header", run.data.reading.header);
  set("skip-lines", run.data.reading.skip_lines);
  if (!run.data.reading.missing.empty()) set("missing", run.data.reading.missing);
  if (const auto& reading = run.data.reading; data.sites) {
    set("alphabet", reading.alphabet);
    set("focus", reading.focus);
    set("ignore-gaps", reading.ignore_gaps);
    set("unknown", reading.unknown);
    set("identity", reading.identity);
  }
  settings.merge(settings_of(options.penalties));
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
  if (saved.model->is_assumed_smooth()) set("assume-smooth", true);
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
                               .lags = parse<int64_t>(settings["lags"]).value_or(0),
                               .reader = parse<int>(settings["reader"]).value_or(1),
                               .alphabet = settings["alphabet"],
                               .focus = settings["focus"],
                               .ignore_gaps = settings["ignore-gaps"] == "true",
                               .unknown = settings["unknown"],
                               .identity = parse<double>(settings["identity"]).value_or(0),
                               .missing = settings["missing"]},
                   .preprocessed = settings["preprocessed"] == "true",
                   .validation = settings["validation"],
                   .validation_labels = settings["validation-labels"],
                   .validation_weights = settings["validation-weights"]},
          .training = {.seed = parse<uint64_t>(settings["seed"]).value_or(0)}};
}

}  // namespace harmonium::detail
