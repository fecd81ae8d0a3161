#include "runs/auto_defaults.hpp"

#include "runs/run_penalties.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {

AutoDefaults AutoDefaults::of(const RunSpec& run) {
  const auto& training = run.training;
  const bool length_is_open = training.epochs < 0 && run.steps == 0 && training.lbfgs_iterations == 0;
  const auto is_open = [](const std::string& penalty) { return penalty.ends_with("auto"); };
  const bool needs_rows =
      !has_penalties(run) || run.select == "validation" || std::ranges::any_of(run.l2, is_open);
  return {true, run.objective.empty() || length_is_open, length_is_open && needs_rows, true};
}

AutoDefaults AutoDefaults::from(const std::string& text) {
  const auto has = [&](const char* word) { return text.find(word) != std::string::npos; };
  return {has("chains"), has("model"), has("held-out"), has("centring")};
}

std::string AutoDefaults::text() const {
  std::vector<std::string> words;
  for (const auto& [open, word] :
       {std::pair(chains, "chains"), {model, "model"}, {held_out, "held-out"}, {centring, "centring"}}) {
    if (open) words.emplace_back(word);
  }
  return fmt::format("{}", fmt::join(words, ","));
}

RunSpec with_earlier_choices(RunSpec run, std::map<std::string, std::string> settings) {
  const auto auto_defaults = AutoDefaults::from(settings["defaults"]);
  if (run.objective.empty() && auto_defaults.model) {
    run.objective = settings["objective"];
    if (run.training.weight_decay == 0)
      run.training.weight_decay = parse<double>(settings["weight-decay"]).value_or(0);
  }
  // A run from before dsm had this option took each row once.
  if (run.objective == settings["objective"] &&
      (run.objective == "dsm" || run.objective == "harmonium/dsm") &&
      !run.objective_options.has("antithetic_below"))
    run.objective_options.set("antithetic_below",
                              settings.emplace("objective.antithetic_below", "0").first->second);
  if (!auto_defaults.model || run.objective != settings["objective"]) return run;
  for (const std::string_view prefix = "objective."; const auto& [name, value] : settings) {
    if (name.starts_with(prefix) && !run.objective_options.has(name.substr(prefix.size())))
      run.objective_options.set(name.substr(prefix.size()), value);
  }
  auto& training = run.training;
  if (training.optimiser.empty()) training.optimiser = settings["optimiser"];
  if (training.learning_rate == 0) training.learning_rate = parse<double>(settings["lr"]).value_or(0);
  if (auto_defaults.held_out && training.epochs < 0 && run.steps == 0 && !has_penalties(run))
    training.epochs = parse<int64_t>(settings["epochs"]).value_or(-1);
  return run;
}

}  // namespace harmonium::detail
