#include "training/updater.hpp"

#include <torch/utils.h>

#include <numbers>

#include "training/symmetric.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

constexpr double second_decay = 0.999, adam_epsilon = 1e-8;

bool is_triangle(const Tensor& moment, const Tensor& parameter) { return moment.dim() != parameter.dim(); }

Tensor as_square(const Tensor& triangle, const Tensor& parameter) {
  const auto square = torch::empty(parameter.sizes(), triangle.options());
  fill_symmetric(square, triangle);
  return square;
}

double rate_factor(const std::string& schedule, double step, double total) {
  if (schedule == "constant") return 1;
  if (schedule == "linear") return 1 - step / total;
  if (schedule == "cosine") return 0.5 * (1 + std::cos(std::numbers::pi * step / total));
  if (schedule == "inverse-sqrt") return 1 / std::sqrt(1 + step / 1000);
  fail("there is no schedule '{}'; choose constant, linear, cosine or inverse-sqrt", schedule);
}

std::string key(const char* part, const std::string& parameter) {
  return fmt::format("optimiser/{}/{}", part, parameter);
}

}  // namespace

int64_t batches_per_epoch(int64_t rows, int64_t batch) {
  return std::max<int64_t>(1, batch > rows ? 1 : (rows + batch / 2) / batch);
}

int64_t epochs_for(int64_t steps, int64_t rows, int64_t batch) {
  return std::clamp<int64_t>(steps / batches_per_epoch(rows, batch), 10, 1000);
}

void require_average(const TrainOptions& options) {
  if (!(options.ema >= 0) || options.ema >= 1)
    fail("the moving average's decay (--ema) is {}, but must be from 0 to below 1, such as 0.999",
         options.ema);
  if (options.ema > 0 && !options.average)
    fail("--ema asks for an average and --no-average for none; give one");
}

TrainOptions resolve(TrainOptions options, int64_t rows) {
  const auto require = [](bool holds, const char* name, auto value, const char* range) {
    if (!holds) fail("the {} is {}, but must be {}", name, value, range);
  };
  const bool adam = options.optimiser == "adam";
  require(adam || options.optimiser == "sgd", "optimiser", options.optimiser, "adam or sgd");
  require(options.batch >= 1, "batch size", options.batch, "at least 1");
  require(options.learning_rate >= 0 && std::isfinite(options.learning_rate), "learning rate",
          options.learning_rate, "positive");
  require(options.momentum < 1, "momentum", options.momentum, "below 1");
  require(options.weight_decay >= 0, "weight decay", options.weight_decay, "0 or more");
  require(options.patience >= 0, "patience", options.patience, "0 or more");
  require(options.lbfgs_iterations >= 0, "number of L-BFGS iterations", options.lbfgs_iterations,
          "0 or more");
  require(options.epochs <= 1'000'000'000, "number of epochs", options.epochs, "at most a billion");
  rate_factor(options.schedule, 0, 1);
  require_average(options);
  if (options.patience > 0 && options.validation.rows() == 0)
    fail("early stopping needs validation data; add --validation");

  constexpr int64_t default_steps = 10'000;
  if (options.epochs < 0) options.epochs = epochs_for(default_steps, rows, options.batch);
  if (options.learning_rate == 0) options.learning_rate = adam ? 3e-3 : 1e-2;
  if (options.momentum < 0) options.momentum = adam ? 0.9 : 0;
  return options;
}

Updater::Updater(NamedTensors parameters, const TrainOptions& options, Shrinkages shrinkages)
    : parameters_(std::move(parameters)),
      shrinkages_(std::move(shrinkages)),
      adam_(options.optimiser == "adam"),
      rate_(options.learning_rate),
      momentum_(options.momentum),
      weight_decay_(options.weight_decay),
      schedule_(options.schedule) {
  for (const auto& [name, parameter] : parameters_) parameter.mutable_grad().reset();
}

double Updater::rate_at(int64_t step, int64_t total) const {
  return rate_ * rate_factor(schedule_, static_cast<double>(step), static_cast<double>(total));
}

void Updater::update(int64_t step, int64_t total) {
  const auto options = parameters_.begin()->second.options();
  update(at::scalar_tensor(rate_at(step, total),
                           is_host(options.device()) ? options.dtype(torch::kDouble) : options));
}

void Updater::update(const Tensor& rate) {
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, parameter] : parameters_) {
    if (!parameter.grad().defined()) continue;
    const auto& shrinkage = shrinkages_[name];
    auto& moments = moments_[name];
    if (!adam_) {
      descend(parameter, parameter.grad(), shrinkage, moments, rate);
    } else if (!adam_on_triangle(parameter, shrinkage, moments, rate)) {
      adam(parameter, parameter.grad(), shrinkage, moments, rate);
    }
    parameter.mutable_grad().reset();
    parameter.unsafeGetTensorImpl()->bump_version();
  }
}

void Updater::descend(const Tensor& x, const Tensor& gradient, const Shrinkage& shrinkage, Moments& moments,
                      const Tensor& rate) const {
  if (const double decay = (decays(x) ? weight_decay_ : 0) + 2 * shrinkage.l2; decay > 0)
    gradient.add_(x, decay);
  auto& velocity = moments.first;
  if (momentum_ > 0)
    velocity = velocity.defined() ? velocity.mul_(momentum_).add_(gradient) : gradient.clone();
  const auto& direction = momentum_ > 0 ? velocity : gradient;
  is_host(x.device()) ? x.add_(direction, -*rate.const_data_ptr<double>()) : x.addcmul_(direction, rate, -1);
  if (shrinkage.makes_zeros()) shrinkage.shrink(x, (rate / (1 - momentum_)).to(x.options()));
}

void Updater::adam(const Tensor& x, const Tensor& gradient, const Shrinkage& shrinkage, Moments& moments,
                   const Tensor& rate) const {
  auto& [first, second, steps, on_device] = moments;
  const bool here = is_host(x.device());
  if (steps == 0) std::tie(first, second) = std::pair(torch::zeros_like(x), torch::zeros_like(x));
  if (!here && !on_device.defined()) on_device = x.new_full({}, steps, torch::kDouble);
  ++steps;
  if (!here) on_device.add_(1);
  const double decay = (decays(x) ? weight_decay_ : 0) + 2 * shrinkage.l2;
  const auto fused = [&](const Tensor& count, const auto& its_rate) {
    at::_fused_adam_({x}, {gradient}, {first}, {second}, {}, {count}, its_rate, momentum_, second_decay,
                     decay, adam_epsilon, /*amsgrad=*/false, /*maximize=*/false);
  };
  if (!shrinkage.makes_zeros() && x.is_contiguous() && gradient.is_contiguous()) {
    if (here) return fused(torch::full({}, steps, torch::kFloat), *rate.const_data_ptr<double>());
    // On a GPU, LibTorch's kernel takes its rate in float32 alone.
    if (x.scalar_type() == torch::kFloat) return fused(on_device.to(torch::kFloat), rate);
  }
  const auto count = here ? torch::full({}, steps, torch::kDouble) : on_device;
  const auto correction = [&](double kept) { return -(count * std::log(kept)).expm1(); };  // 1 − keptⁿ
  if (decay > 0) gradient.add_(x, decay);
  first.lerp_(gradient, 1 - momentum_);
  second.mul_(second_decay).addcmul_(gradient, gradient, 1 - second_decay);
  const auto shared = shrinkage.group > 0 ? second.mean(shrinkage.group_axes, true) : second;
  const auto scale = (shared / correction(second_decay)).sqrt_().add_(adam_epsilon);
  x.addcdiv_(first * (rate / correction(momentum_)), scale, -1);
  if (shrinkage.makes_zeros()) shrinkage.shrink(x, rate / scale);
}

bool Updater::adam_on_triangle(const Tensor& x, const Shrinkage& shrinkage, Moments& moments,
                               const Tensor& rate) const {
  const auto least_side = threshold(Threshold::least_triangle_side);
  const bool was_triangle = moments.steps > 0 && is_triangle(moments.first, x);
  if (!was_triangle && (moments.steps > 0 || square_side(x) < least_side)) return false;
  const auto gradient = shrinkage.makes_zeros() ? Tensor() : lower_triangle(x.grad());
  const auto values = gradient.defined() ? lower_triangle(x) : Tensor();
  if (!values.defined()) {
    if (was_triangle) moments = {as_square(moments.first, x), as_square(moments.second, x), moments.steps};
    return false;
  }
  // The triangle has one axis, so its weight decay must come as a penalty.
  adam(values, gradient, {.l2 = shrinkage.l2 + weight_decay_ / 2}, moments, rate);
  fill_symmetric(x, values);
  return true;
}

void Updater::save(NamedTensors& state) const {
  for (const auto& [name, moments] : moments_) {
    if (moments.first.defined()) state[key("first", name)] = moments.first;
    if (!moments.second.defined()) continue;
    state[key("second", name)] = moments.second;
    state[key("steps", name)] = moments.steps_on_device.defined()
                                    ? moments.steps_on_device.to(torch::kCPU, torch::kLong)
                                    : torch::tensor(moments.steps);
  }
}

void Updater::restore(const NamedTensors& state) {
  for (const auto& [name, parameter] : parameters_) {
    if (!state.contains(key("first", name))) continue;
    const auto saved = [&](const char* part) {
      auto values = state.at(key(part, name));
      if (const auto side = square_side(parameter); side > 0 && is_triangle(values, parameter)) {
        values = torch::empty({side * (side + 1) / 2}, parameter.scalar_type()).copy_(values);
        if (is_host(parameter.device())) return values;
        values = as_square(values, parameter);
      }
      return torch::empty_like(parameter).copy_(values);
    };
    moments_[name] =
        adam_ ? Moments{saved("first"), saved("second"), state.at(key("steps", name)).item<int64_t>()}
              : Moments{saved("first"), {}};
  }
}

}  // namespace harmonium::detail
