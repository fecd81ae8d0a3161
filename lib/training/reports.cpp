#include <c10/util/ScopeExit.h>

#include "harmonium/registry.hpp"
#include "model/layer.hpp"
#include "ranks/sharing.hpp"
#include "training/measure.hpp"
#include "training/runaway.hpp"
#include "training/trainer.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

// What the trainer does after each epoch: it measures the model, and decides whether to keep it.
namespace harmonium::detail {

Metrics Trainer::measure_all(const VisibleData& rows) {
  auto metrics = measure(model_, objective_, rows, options_.seed, Pass::value);
  if (!std::isfinite(metrics.at("loss"))) fail("the loss is {}", metrics.at("loss"));
  for (const auto& monitor : options_.monitors) {
    try {
      // A new one each time, so that monitors have no state to checkpoint.
      for (const auto& [name, value] :
           measure(model_, *make_objective(monitor, model_), rows, options_.seed, Pass::value)) {
        if (std::isfinite(value)) metrics[fmt::format("{}_{}", monitor, name)] = value;
      }
    } catch (const Error&) {
      warn(fmt::format("the monitor {} cannot be measured at every epoch, and has gaps", monitor));
    }
  }
  return metrics;
}

void Trainer::note_gap(Metrics& metrics) const {
  if (!gap_.defined()) return;
  auto total = gap_.item<float>();
  ranks::transport().sum(&total, 1);
  metrics[energy_gap] = total / static_cast<float>(ranks::count());
}

EpochReport Trainer::measure_epoch() {
  if (updates_itself_) {
    draw_holes(model_, monitored_, generator_);
    if (validation_) draw_holes(model_, *validation_, generator_);
  } else {
    if (data_.filling().defined() && !windows_.streams())
      monitored_ = (imputed_ && lbfgs_.started() ? *imputed_ : data_)
                       .sample(monitored_rows, generator_for(options_.seed, Stream::sample_rows));
    constexpr int64_t steps_for_holes = 10;  // Only the monitored rows of a stream have holes of their own.
    holes_.advance(model_, monitored_, torch::arange(monitored_.rows()), steps_for_holes, generator_);
    if (validation_) {
      for (const auto& rows : torch::arange(validation_->rows()).split(monitored_rows))
        holes_.advance(model_, *validation_, rows, steps_for_holes, generator_);
    }
  }
  EpochReport report{std::ssize(progress_.history), progress_.step + progress_.lbfgs_iterations,
                     progress_.seconds, measure_all(monitored_)};
  note_gap(report.metrics);
  if (validation_) {
    for (const auto& [name, value] : measure_all(*validation_)) report.metrics["validation_" + name] = value;
  }
  if (early_stopping_ && early_stopping_->measure &&
      (EarlyStopping::is_due(progress_.history, report.step) || report.step == total_steps())) {
    if (const auto value = early_stopping_->measure(progress_.step); std::isfinite(value))
      report.metrics[early_stopping_->metric] = value;
  }
  return report;
}

void Trainer::report() {
  // Processors that round differently, or a hook that draws random numbers, could make the ranks drift.
  ranks::broadcast(named_state(model_));
  const auto iterate = copy_of(trainable_);
  const auto put_back = c10::make_scope_exit([&] { assign(trainable_, iterate); });
  assign(trainable_, average_);
  if (!average_.empty()) constrain();

  const auto report = measure_epoch();
  auto& history = progress_.history;
  const Runaway runaway((history.empty() ? report : history.front()).metrics, report.metrics,
                        width(model_.visible_layer()));
  if (runaway.hopeless() || (runaway.suspect() && report.step == total_steps()))
    throw Error(runaway.description);
  const auto is_best = [&] {
    if (early_stopping_) return early_stopping_->improves(report, history, progress_.kept_epoch);
    return options_.patience == 0 || report.metrics.at("validation_loss") < progress_.best_loss;
  };
  if (history.empty() || (!runaway.suspect() && is_best())) {
    result_ = copy_of(named_state(model_));
    progress_.kept_epoch = report.epoch;
    progress_.best_loss = validation_ ? report.metrics.at("validation_loss") : 0;
    progress_.epochs_since_best = 0;
  } else {
    ++progress_.epochs_since_best;
  }
  history.push_back(report);
  if (const auto reason = early_reason(); !reason.empty()) {
    if (runaway.suspect()) throw Error(runaway.description);
    progress_.reason = reason;
  }
  if (options_.on_epoch) options_.on_epoch(report);
}

std::string Trainer::early_reason() const {
  const auto& history = progress_.history;
  if (early_stopping_ && !history.empty() &&
      early_stopping_->gives_up(history.back(), history.at(progress_.kept_epoch)))
    return "the held-out rows stopped improving";
  if (options_.patience > 0 && progress_.epochs_since_best >= options_.patience)
    return fmt::format("no better validation loss in {} epochs", options_.patience);
  return "";
}

NamedTensors Trainer::current() { return selects() || !progress_.reason.empty() ? result_ : latest(); }

NamedTensors Trainer::latest() {
  const auto iterate = copy_of(trainable_);
  assign(trainable_, average_);
  if (!average_.empty()) constrain();
  auto values = copy_of(named_state(model_));
  assign(trainable_, iterate);
  return values;
}

}  // namespace harmonium::detail
