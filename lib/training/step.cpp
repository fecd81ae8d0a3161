// One update of the parameters.
#include <torch/csrc/autograd/variable.h>
#include <torch/utils.h>

#include "compile/function.hpp"
#include "ranks/sharing.hpp"
#include "training/measure.hpp"
#include "training/runaway.hpp"
#include "training/trainer.hpp"
#include "util/random.hpp"

namespace harmonium::detail {

void Trainer::update() {
  const auto step = progress_.step++, index = step - window_.first_step;
  const auto rows =
      order_.slice(0, index * data_.rows() / window_.batches, (index + 1) * data_.rows() / window_.batches);
  watch_.during([&] {
    // Every rank moves all the batch's chains, with the same draws, so none needs to be told of them.
    // Those of a stream start afresh in each epoch, and so must go further.
    const int64_t steps_for_holes = windows_.streams() ? 20 : 2;
    holes_.advance(model_, data_, rows, steps_for_holes, generator_);
    if (device_steps_) return update_on_device(*device_steps_, rows);
    ranks::together([&] {
      auto generator = ranks::own_generator(generator_);
      differentiate(data_.batch(ranks::share(rows.size(0)).of(rows)), rows, generator);
    });
    ranks::sum_gradients(values_of(trainable_));
    centring_.around([&] { updater_.update(step, total_steps()); });
    watch_.require_no_blow_up();
    constrain();
    finish_step(weight_in_average(step, options_.ema));
  });
  if (progress_.step % steps_between_checks == 0 || progress_.step % batches_ == 0) settle_checks();
}

void Trainer::start_window() {
  const auto window = windows_.at(progress_.step);
  if (windows_.streams()) {
    device_steps_.reset();
    data_ = windows_.rows_of(window, data_);
  }
  window_ = window;
  order_ = torch::randperm(data_.rows(), generator_for(options_.seed, Stream::order, window.number));
  // Ranks sum their gradients through the host, which no graph can do.
  if (Accelerator::of(device_) == nullptr || ranks::count() > 1) return;
  if (!device_steps_) device_steps_.emplace(data_, window.batches, model_.tensor_options());
  std::vector<double> numbers;
  for (auto step = window.first_step; window.holds(step); ++step)
    numbers.insert(numbers.end(),
                   {updater_.rate_at(step, total_steps()), weight_in_average(step, options_.ema)});
  device_steps_->start_window(order_, torch::tensor(numbers, torch::kDouble).view({-1, 2}),
                              progress_.step - window.first_step);
}

/// A replay would skip the user's code, and whatever that does besides calling LibTorch. So `constrain` runs
/// between two graphs, and a step with a penalty or with an objective that does not allow it has no graph.
void Trainer::update_on_device(DeviceSteps& steps, const Tensor& rows) {
  steps.start_step(rows, generator_);
  const auto descend = [&] {
    for (const auto& [name, parameter] : trainable_) parameter.mutable_grad().reset();  // of a failed capture
    differentiate(steps.batch(), rows, steps.generator());
    centring_.around([&] { updater_.update(steps.rate()); });
    watch_.require_no_blow_up();
  };
  const auto finish = [&] {
    finish_step(steps.weight_in_average());
    steps.move_on();
  };
  // A graph of autograd's that is still alive ties a parameter's gradient to the stream that it was made on.
  const bool in_a_graph = std::ranges::any_of(trainable_, [](const auto& entry) {
    return torch::autograd::impl::try_get_grad_accumulator(entry.second) != nullptr;
  });
  const bool hooks = quiet_steps_.model_has_hooks();
  if (!can_be_replayed_ || !objective_.has_inspected_model() || quiet_steps_.model_has_penalty() ||
      in_a_graph) {
    descend();
    constrain();
    return finish();
  }
  if (hooks && steps.step().is_hopeful() && !quiet_steps_.model_is_as_before()) steps.doubt();
  steps.step().run([&] {
    descend();
    if (!hooks) finish();
  });
  for (const auto& [name, parameter] : trainable_) parameter.unsafeGetTensorImpl()->bump_version();
  if (!hooks) return;
  constrain();
  steps.after_hook().run(finish);
}

/// Leaves this rank's part of the gradient in the parameters. `batch` is its share of `rows`.
void Trainer::differentiate(const Batch& batch, const Tensor& rows, Generator& generator) {
  if (!watch_.has_seen_parameters()) watch_.require_no_blow_up();
  Loss result;
  const auto evaluate = [&] { result = objective_(model_, batch, generator); };
  if (only_reads_model_ && objective_.has_inspected_model()) {
    quiet_steps_.during(evaluate);
  } else {
    evaluate();
  }
  auto& [loss, terms] = result;
  if (const auto& gap = terms[energy_gap]; gap.defined())
    gap_ = gap_.defined() ? gap_.copy_(gap.detach()) : gap.detach().clone();
  if (ranks::count() > 1)
    loss = loss * (static_cast<double>(batch.values.size(0)) / static_cast<double>(rows.size(0)));
  // A penalty need not be a sum over rows, so one rank takes it whole.
  if (ranks::leads() && quiet_steps_.model_has_penalty())
    loss = with_penalty(model_, ranks::count() == 1 ? batch : data_.batch(rows), loss);
  DivergenceWatch::require_finite(loss);
  if (loss.requires_grad()) accumulate_gradients(loss);
}

template <typename Number>
void Trainer::finish_step(const Number& weight) {
  const torch::NoGradGuard no_gradients;
  objective_.after_step(model_);
  for (const auto& [name, mean] : average_) {
    mean.lerp_(trainable_.at(name), weight);
    if (shrinkages_[name].makes_zeros()) mean.masked_fill_(trainable_.at(name) == 0, 0);
  }
}

void Trainer::interrupt() {
  quiet_steps_.interrupt();
  if (device_steps_) device_steps_->doubt();
}

}  // namespace harmonium::detail
