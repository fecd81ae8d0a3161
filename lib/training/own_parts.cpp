// Training with the user's own batches and optimiser.
#include <torch/utils.h>

#include <chrono>

#include "harmonium/check.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "training/measure.hpp"
#include "training/trainer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace detail {
namespace {

class OwnLoop {
 public:
  OwnLoop(Model& model, Objective& objective, const OwnParts& parts, const TrainOptions& options)
      : model_(model),
        objective_(objective),
        parts_(parts),
        options_(options),
        generator_(generator_for(options.seed, Stream::training)) {}

  TrainSummary run() {
    auto batch = first_batch();
    start(batch.value());
    while (now_.epoch < options_.epochs && !has_run_out_of_patience()) {
      if (++now_.epoch > 1) batch = first_batch();
      Metrics sums;
      double rows = 0;
      for (; batch; batch = next_batch()) {
        const auto count = static_cast<double>(batch->values.size(0));
        for (const auto& [name, value] : step(*batch)) sums[name] += count * value;
        rows += count;
      }
      for (auto& [name, sum] : sums) sum /= rows;
      report(sums);
    }
    load_state(model_, kept_);
    summary_.reason = has_run_out_of_patience() ? "no better validation loss" : "all epochs done";
    return summary_;
  }

 private:
  std::optional<Batch> next_batch() {
    rows_ = parts_.next_batch();
    return rows_ ? std::optional(to_batch(model_, *rows_)) : std::nullopt;
  }

  std::optional<Batch> first_batch() {
    auto batch = next_batch();
    if (!batch)
      fail(
          "epoch {} has no batches; a generator can be read only once, so give one epoch, or a list or a "
          "loader",
          std::max<int64_t>(now_.epoch, 1));
    return batch;
  }

  void start(const Batch& sample) {
    {
      const torch::NoGradGuard no_gradients;
      if (options_.initialise) model_.initialise(sample);
      model_.constrain();
    }
    objective_.start(model_, sample);
    if (options_.self_check) self_check(model_, objective_, sample);
    if (options_.average) average_ = copy_of(distinct_parameters(model_));
    report(measure(model_, objective_, rows_.value(), options_.seed));
  }

  Metrics step(const Batch& batch) {
    const auto started = std::chrono::steady_clock::now();
    ++now_.step;
    Metrics metrics;
    parts_.update([&] {
      const torch::AutoGradMode with_gradients(true);
      model_.zero_grad();
      objective_.zero_grad();
      const auto [value, terms] = objective_(model_, batch, generator_);
      const auto loss = with_penalty(model_, batch, value);
      require_finite(loss.item<double>());
      loss.backward();
      // An optimiser such as L-BFGS goes on to try other parameters.
      metrics.emplace("loss", value.item<double>());
      for (const auto& [name, term] : terms) metrics.emplace(name, term.item<double>());
      return loss.detach();
    });
    {
      const torch::NoGradGuard no_gradients;
      model_.constrain();
      objective_.after_step(model_);
      const auto parameters = average_.empty() ? NamedTensors() : distinct_parameters(model_);
      for (const auto& [name, mean] : average_)
        mean.lerp_(parameters.at(name), weight_in_average(now_.step - 1, options_.ema));
    }
    now_.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
    if (parts_.on_step) parts_.on_step({now_.epoch, now_.step, now_.seconds, metrics});
    return metrics;
  }

  void require_finite(double number) {
    if (std::isfinite(number)) return;
    if (!kept_.empty()) load_state(model_, kept_);
    fail("training diverged by step {}: the loss or a parameter is not finite. Lower the learning rate",
         now_.step);
  }

  /// Of the model that would be returned.
  void report(Metrics metrics) {
    for (const auto& parameter : model_.parameters())
      require_finite(parameter.detach().abs().sum().item<double>());
    const auto iterate = copy_of(named_state(model_));
    assign(distinct_parameters(model_), average_);
    const auto result = copy_of(named_state(model_));
    if (options_.validation.rows() > 0) {
      for (const auto& [name, value] : measure(model_, objective_, options_.validation, options_.seed))
        metrics["validation_" + name] = value;
    }
    load_state(model_, iterate);
    const bool stops_early = options_.patience > 0;
    if (stops_early && !metrics.contains("validation_loss"))
      fail("patience needs validation rows, and an objective with a loss to compare");
    if (!stops_early || now_.epoch == 0 || metrics.at("validation_loss") < best_) {
      best_ = stops_early ? metrics.at("validation_loss") : 0;
      kept_ = result;
      summary_.kept_epoch = now_.epoch;
    }
    summary_.history.push_back({now_.epoch, now_.step, now_.seconds, metrics});
    if (options_.on_epoch) options_.on_epoch(summary_.history.back());
  }

  bool has_run_out_of_patience() const {
    return options_.patience > 0 && now_.epoch - summary_.kept_epoch >= options_.patience;
  }

  Model& model_;
  Objective& objective_;
  const OwnParts& parts_;
  const TrainOptions& options_;
  Generator generator_;
  std::optional<Dataset> rows_;  // The present batch as it was given.
  EpochReport now_;
  NamedTensors average_;
  NamedTensors kept_;
  double best_ = 0;
  TrainSummary summary_;
};

}  // namespace
}  // namespace detail

TrainSummary train(Model& model, Objective& objective, const OwnParts& parts, const TrainOptions& options) {
  if (!parts.next_batch || !parts.update)
    detail::fail("training with your own parts needs both next_batch and update");
  if (options.epochs < 0)
    detail::fail("give the number of epochs, since the length of your own batches is not known");
  if (objective.traits().updates_itself)
    detail::fail(
        "this objective follows no gradient, so it takes no optimiser; give it all the rows at once");
  detail::require_average(options);
  const detail::Differentiating enabled;
  detail::make_state_ordinary(model);
  return detail::OwnLoop(model, objective, parts, options).run();
}

}  // namespace harmonium
