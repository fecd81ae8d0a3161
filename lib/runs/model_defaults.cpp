#include "runs/model_defaults.hpp"

#include "data/columns.hpp"
#include "data/raw_table.hpp"
#include "harmonium/registry.hpp"
#include "registry/registry.hpp"
#include "registry/trial_options.hpp"
#include "saved/model_spec.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {

ModelOutline::ModelOutline(const ModelSpec& model, bool may_draw) {
  const FixedDraws aside(may_draw ? std::nullopt : std::optional<uint64_t>(0));
  for (const auto& given : {Options(), model.options}) {
    try {
      const auto name = model_name(model);
      const auto instance = make_model(name, trial_options(name, given));
      visible = instance->visible_layer();
      defaults = instance->training_defaults();
      return;
    } catch (const std::exception&) {
      continue;  // A fault of the model shows again when the real one is made.
    }
  }
}

RunSpec with_model_defaults(RunSpec run) {
  TrainingDefaults defaults;
  auto& reading = run.data.reading;
  if (!run.layers.empty()) {
    defaults.objective = "ae";
  } else if (run.model.params.empty()) {
    full_model_name(model_name(run.model));  // Refuses a name that is missing or unknown.
    const ModelOutline outline(run.model);
    defaults = outline.defaults;
    const auto is_one_hot = [](const Block& block) { return block.units.states > 1; };
    reading.text = reading.text || defaults.reads_tables || defaults.reads_labels ||
                   !run.data.kinds.empty() || outline.visible.size() > 1 ||
                   std::ranges::any_of(outline.visible, is_one_hot);
  } else {
    const auto saved = open_model(run.model, torch::kFloat);
    defaults = saved.model->training_defaults();
    reading = reading_for(saved.preprocessing, reading);
  }
  if (run.objective.empty()) run.objective = defaults.objective;
  if (run.objective.empty())
    fail("--objective is required, since the model names no default; choose from {}",
         fmt::join(all_objective_names(), ", "));
  if (run.objective != defaults.objective) return run;
  for (const auto& [name, value] : defaults.objective_options.given()) {
    if (!run.objective_options.has(name)) run.objective_options.set(name, value);
  }
  if (run.training.learning_rate == 0 && run.training.optimiser == "adam")
    run.training.learning_rate = defaults.learning_rate;
  return run;
}

Options options_for(Options options, const TrainingDefaults& defaults, const Preprocessing& steps,
                    const Dataset& ready) {
  const auto offer = [&](const std::string& name, const Options::Value& value) {
    if (!options.has(name)) options.set(name, value);
  };
  offer("shape", ready.shape);
  if (const auto lags = lags_of(steps); lags > 0) offer("context", ready.values.size(1) / (lags + 1) * lags);
  if (const auto* label = find_step(steps, "label")) offer("classes", Columns(*label).states(0));
  if (const auto columns = Columns::of(steps); columns && defaults.reads_tables) {
    std::vector<int64_t> states;
    std::string kinds;
    for (int64_t column = 0; column < columns->count(); ++column) {
      states.push_back(columns->states(column));
      kinds += columns->kind(column) == Columns::Kind::binned ? 'n' : 'c';
    }
    options.set("states", states).set("kinds", kinds);
    offer("rows", ready.rows());
  }
  return options;
}

}  // namespace harmonium::detail
