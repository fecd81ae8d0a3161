#include "runs/rivals.hpp"

#include <c10/util/ScopeExit.h>

#include "harmonium/registry.hpp"
#include "ranks/sharing.hpp"
#include "runs/held_out.hpp"
#include "runs/model_defaults.hpp"
#include "runs/run_penalties.hpp"
#include "training/trainer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

RunInputs with_objective(RunInputs inputs, const RunSpec& open, const std::string& name) {
  auto& run = inputs.spec;
  std::tie(run.objective, run.objective_options, run.training) =
      std::tie(name, open.objective_options, open.training);
  const auto defaults = defaults_for(*inputs.saved.model, inputs.data, name);
  if (run.training.weight_decay == 0) run.training.weight_decay = defaults.weight_decay;
  choose_estimator(run, *inputs.saved.model, inputs.data, inputs.auto_defaults);
  inputs.objective = make_objective(name, *inputs.saved.model, run.objective_options);
  return inputs;
}

/// The held-out log-likelihood that the run would reach, or the first that it reaches above `enough`.
double trial(const RunInputs& inputs, double enough, const Observer& observer) {
  const RunThreads threads(inputs.spec, *inputs.saved.model, inputs.auto_defaults);
  auto options = inputs.spec.training;
  options.initialise = inputs.spec.model.params.empty();
  options.validation = inputs.validation;
  options.self_check = false;  // The run itself is checked.
  options.on_epoch = {};
  Trainer trainer(*inputs.saved.model, *inputs.objective, inputs.data, options);
  trainer.select_by(early_stopping_for(inputs));
  const auto measured = [&] {
    const auto now = trainer.install(trainer.last_good());
    const auto value = torch::tensor(held_out_likelihood(inputs), torch::kDouble);
    ranks::broadcast({{"", value}});
    trainer.install(now);
    return value.item<double>();
  };
  for (int64_t next = 1000; !trainer.done();) {
    try {
      trainer.advance();
    } catch (const Diverged&) {
      return -INFINITY;
    }
    observer.on_progress(trainer.share_done());
    if (ranks::count() == 1 && observer.should_stop())
      fail("stopped while the objective was being chosen, so nothing is saved");
    if (trainer.step() < next || !std::isfinite(enough)) continue;
    if (const double value = measured(); value > enough) return value;
    next *= 3;
  }
  return measured();
}

}  // namespace

RunInputs with_best_objective(const RunInputs& inputs, const RunSpec& open, const Observer& observer) {
  auto& model = *inputs.saved.model;
  const auto rivals = defaults_for(model, inputs.data, "").rivals;
  if (rivals.empty() || !open.objective.empty() || !open.objective_options.given().empty() ||
      !open.target.empty() || !inputs.auto_defaults.held_out || inputs.validation.rows() == 0 ||
      has_penalties(open) || open.training.patience > 0)
    return inputs;
  std::vector names{inputs.spec.objective};
  for (const auto& rival : rivals) names.push_back(rival.objective);
  // The last trial may end early, so it should be the costliest, which is one with chains.
  std::ranges::stable_partition(
      names, [&](const std::string& name) { return make_objective(name, model)->traits().sum_over_rows; });
  observer.on_message(
      fmt::format("choosing between {} by the likelihood of the held-out rows", fmt::join(names, " and ")));

  const auto start = copy_of(named_state(model));
  const auto put_back = c10::make_scope_exit([&] { assign(named_state(model), start); });
  auto best = inputs.spec.objective;
  double highest = -INFINITY;
  for (const auto& name : names) {
    assign(named_state(model), start);
    constexpr double clear_lead = 0.2;
    const double enough = name == names.back() ? highest + clear_lead : INFINITY;
    const double value = trial(with_objective(inputs, open, name), enough, observer);
    observer.on_message(fmt::format("  {} reaches {:.5g}{}", name, value, value > enough ? " or more" : ""));
    if (value > highest) std::tie(best, highest) = std::tie(name, value);
  }
  return with_objective(inputs, open, best);
}

}  // namespace harmonium::detail
