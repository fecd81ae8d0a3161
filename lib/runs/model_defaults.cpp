#include "runs/model_defaults.hpp"

#include <ATen/Parallel.h>
#include <omp.h>

#include "data/raw_table.hpp"
#include "derive/energy_structure.hpp"
#include "derive/stack.hpp"
#include "harmonium/check.hpp"
#include "harmonium/clusters.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "harmonium/sampling.hpp"
#include "model/layer.hpp"
#include "registry/registry.hpp"
#include "registry/trial_options.hpp"
#include "rows/chunks.hpp"
#include "rows/row_stream.hpp"
#include "runs/application.hpp"
#include "runs/run_penalties.hpp"
#include "samplers/transition.hpp"
#include "saved/model_spec.hpp"
#include "training/measure.hpp"
#include "training/updater.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// Likelihood where chains are cheap or nothing else applies, and otherwise an estimator without chains.
std::string objective_by_structure(Model& model) {
  if (model.reads_level() && is_exact(model))
    return model.visible_layer().front().units.discrete() ? "score-entropy" : "dual";
  if (model.context_width() > 0) return "cd";
  if (!is_exact(model)) return "sml";
  const bool discrete =
      std::ranges::all_of(model.visible_layer(), [](const Block& block) { return block.units.discrete(); });
  if (discrete) return sampler_method(model) == "gibbs" ? "sml" : "pl";
  if (any_units(model.visible_layer(), is_ordered) && all_units(model.visible_layer(), has_steps))
    return "pl";
  try {
    make_objective("sm", model);
    return "sm";
  } catch (const Error&) {
    return "sml";  // The energy has a kink.
  }
}

bool has_few_columns_in_clusters(Model& model, const Dataset& data, const RunSpec& run) {
  constexpr int64_t most_columns = 32;
  if (width(model.visible_layer()) > most_columns || has_holes(data) ||
      !run.objective_options.given().empty())
    return false;
  return Clusters(model.visible_layer(), starting_sample(VisibleData(model, data), run.training.seed))
             .count() > 1;
}

}  // namespace

ModelOutline::ModelOutline(const ModelSpec& model, bool may_draw) {
  const FixedDraws aside(may_draw ? std::nullopt : std::optional<uint64_t>(0));
  Options fewest;
  if (model.options.has("levels")) fewest.set("levels", model.options.given().at("levels"));
  for (const auto& given : {fewest, model.options}) {
    try {
      const auto name = model_name(model);
      instance = make_model(name, trial_options(name, given));
      visible = instance->visible_layer();
      if (!defaults().reads_tables) return;  // The options of one that does may say how it takes numbers.
    } catch (const std::exception&) {
      continue;  // A fault of the model shows again when the real one is made.
    }
  }
}

RunSpec with_model_reading(RunSpec run) {
  auto& reading = run.data.reading;
  if (!run.layers.empty()) return run;
  if (!run.model.params.empty()) {
    reading = reading_for(open_model(run.model, torch::kFloat).preprocessing, reading);
    return run;
  }
  full_model_name(model_name(run.model));  // Refuses a name that is missing or unknown.
  const ModelOutline outline(run.model);
  const auto defaults = outline.defaults();
  const auto is_one_hot = [](const Block& block) { return block.units.states > 1; };
  reading.text = reading.text || defaults.reads_tables || defaults.reads_labels || !run.data.kinds.empty() ||
                 outline.visible.size() > 1 || std::ranges::any_of(outline.visible, is_one_hot);
  return run;
}

RunSpec with_model_penalties(RunSpec run) {
  if (!run.layers.empty() || !run.model.params.empty() || has_penalties(run)) return run;
  const auto defaults = ModelOutline(run.model).defaults();
  if (run.objective.empty() || run.objective == defaults.objective) run.l1 = defaults.l1;
  return run;
}

RunSpec with_bins_chosen(RunSpec run) {
  const bool binned = run.data.bins != 0 || run.data.reading.reader < 3;
  if (binned && run.model.params.empty() && ModelOutline(run.model).defaults().keeps_numbers)
    run.model.options.set("binned", true);
  return run;
}

ModelSpec with_levels_chosen(const RunSpec& run, const std::map<std::string, std::string>& resumed) {
  auto with_levels = run.model;
  if (with_levels.options.has("levels")) return with_levels;
  with_levels.options.set("levels", true);
  if (resumed.contains("model")) return resumed.contains("model.levels") ? with_levels : run.model;
  if (run.objective.empty() && !ModelOutline(run.model).defaults().over_levels) return run.model;
  try {
    const auto objective =
        run.objective.empty() ? ModelOutline(with_levels).defaults().objective : run.objective;
    if (!objective_for_any_model(objective, Options(run.objective_options))->traits().over_levels)
      return run.model;
    const FixedDraws aside(0);
    trial_options(model_name(with_levels), with_levels.options);
    return with_levels;
  } catch (const Error&) {
    return run.model;  // It or the objective lacks an option. Any other fault shows again later.
  }
}

int64_t parameter_numbers(const Model& model) {
  int64_t numbers = 0;
  for (const auto& parameter : model.parameters()) numbers += parameter.numel();
  return numbers;
}

bool is_small(const Model& model) {
  return width(model.visible_layer()) <= 64 && parameter_numbers(model) <= 20'000;
}

RunThreads::RunThreads(const RunSpec& run, const Model& model, const AutoDefaults& auto_defaults)
    : before_(at::get_num_threads()),
      only_one_(auto_defaults.chains && run.threads == 0 && std::getenv("OMP_NUM_THREADS") == nullptr &&
                is_small(model) && run.training.batch <= 500) {
  if (only_one_) omp_set_num_threads(1);  // For this thread alone, which LibTorch's own setting is not.
}

RunThreads::~RunThreads() { omp_set_num_threads(before_); }

bool checked_in_small(const RunSpec& run, const std::string& name, const Model& model) {
  constexpr int64_t most_numbers = 1 << 24;
  if (!run.training.self_check || parameter_numbers(model) <= most_numbers || is_stack(model)) return false;
  const FixedDraws aside(0);
  SavedModel small;
  std::shared_ptr<Objective> objective;
  try {
    auto spec = run.model;
    spec.name = name;
    spec.params.clear();
    small = trial_model(spec, /*small=*/true);
    objective = make_objective(run.objective, *small.model, Options(run.objective_options));
  } catch (const std::exception&) {
    return false;
  }
  if (parameter_numbers(*small.model) > most_numbers) return false;
  self_check(*small.model, *objective, {sample_states(*small.model, 100).v});
  return true;
}

TrainingDefaults defaults_for(const Model& model, const Dataset& data, const std::string& objective) {
  const auto all = model.training_defaults({all_rows(data), data.values.size(1)});
  const auto rival = std::ranges::find(all.rivals, objective, &TrainingDefaults::objective);
  return rival != all.rivals.end() ? *rival : all;
}

void choose_estimator(RunSpec& run, Model& model, const Dataset& data, const AutoDefaults& auto_defaults) {
  const auto defaults = defaults_for(model, data, run.objective);
  const auto offer = [&](const std::string& name, const Options::Value& value) {
    if (!run.objective_options.has(name)) run.objective_options.set(name, value);
  };
  auto& training = run.training;
  const auto offer_length = [&](int64_t steps) {
    if (training.epochs < 0 && training.batch > 0 && steps > 0)
      training.epochs = epochs_for(steps, all_rows(data), training.batch);
  };
  offer_length(run.steps);
  if (run.objective.empty() && defaults.weighs_clusters && has_few_columns_in_clusters(model, data, run))
    run.objective = "mcml";
  if (run.objective == "mcml" && auto_defaults.model && training.learning_rate == 0)
    training.learning_rate = defaults.learning_rate > 0 ? defaults.learning_rate : 0.02;
  if (run.objective.empty()) run.objective = defaults.objective;
  if (run.objective.empty()) run.objective = objective_by_structure(model);
  if (auto_defaults.model && run.objective == defaults.objective) {
    for (const auto& [name, value] : defaults.objective_options.given()) offer(name, value);
    if (training.optimiser.empty() && training.learning_rate == 0 && training.momentum < 0)
      training.optimiser = defaults.optimiser;
    if (training.learning_rate == 0 && training.optimiser == defaults.optimiser)
      training.learning_rate = defaults.learning_rate;
    offer_length(defaults.steps);
    if (!has_penalties(run)) run.group = defaults.group;
    if (auto_defaults.centring) training.centred = defaults.centred;
  }
  if (training.optimiser.empty()) training.optimiser = "adam";
  const bool has_chains = run.objective == "sml" || run.objective == "pcd" || run.objective == "cd";
  if (auto_defaults.model && has_chains && quickest_method(model) == "gwg") offer("sampler", "gwg");
  // Chains that never cross between modes let the gradient erase the lighter one.
  const bool continuous = std::ranges::all_of(model.visible_layer(),
                                              [](const Block& block) { return is_continuous(block.units); });
  if (auto_defaults.chains && (auto_defaults.model || continuous) &&
      (run.objective == "sml" || run.objective == "pcd") && is_small(model) &&
      !run.objective_options.has("temperatures") &&
      Options(run.objective_options).text("sampler", "") != "langevin") {
    offer("temperatures", continuous ? 10 : 5);
    offer("least_beta", continuous ? 0.02 : 0.3);
  }
}

Options options_for(ModelSpec model, const TrainingDefaults& defaults, const Preprocessing& steps,
                    const Splits& splits) {
  const auto& ready = splits.training;
  auto& options = model.options;
  const auto offer = [&](const std::string& name, const Options::Value& value) {
    if (!options.has(name)) options.set(name, value);
  };
  offer("shape", ready.shape);
  for (const auto& [name, value] : defaults.model_options.given()) offer(name, value);
  for (const auto& application : applications()) application->size_model(defaults, steps, ready, model);
  if (defaults.reads_states) {
    double last = 1;
    for (const auto* part : {&ready, &splits.validation}) {
      if (part->rows() > 0)
        last = std::max(last, part->values.to(torch::kFloat).nan_to_num(0, 0, 0).max().item<double>());
    }
    constexpr double most_states = 256;
    if (last < most_states) offer("states", std::floor(last) + 1);
  }
  if (const auto lags = lags_of(steps); lags > 0) offer("context", ready.values.size(1) / (lags + 1) * lags);
  return options;
}

}  // namespace harmonium::detail
