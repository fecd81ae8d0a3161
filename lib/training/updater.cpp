#include "training/updater.hpp"

#include <torch/optim/adam.h>
#include <torch/optim/sgd.h>
#include <torch/utils.h>

#include <numbers>

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

namespace optim = torch::optim;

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
  if (options.patience > 0 && options.validation.rows() == 0)
    fail("early stopping needs validation data; add --validation");

  constexpr int64_t default_steps = 10'000;
  if (options.epochs < 0)
    options.epochs = std::clamp<int64_t>(default_steps / batches_per_epoch(rows, options.batch), 10, 1000);
  if (options.learning_rate == 0) options.learning_rate = adam ? 3e-3 : 1e-2;
  if (options.momentum < 0) options.momentum = adam ? 0.9 : 0;
  return options;
}

Updater::Updater(NamedTensors parameters, const TrainOptions& options)
    : parameters_(std::move(parameters)),
      adam_(options.optimiser == "adam"),
      rate_(options.learning_rate),
      weight_decay_(options.weight_decay),
      schedule_(options.schedule) {
  std::vector<Tensor> tensors;
  for (const auto& [name, parameter] : parameters_) tensors.push_back(parameter);
  if (adam_) {
    optimiser_ =
        std::make_unique<optim::Adam>(tensors, optim::AdamOptions(rate_).betas({options.momentum, 0.999}));
  } else {
    optimiser_ = std::make_unique<optim::SGD>(tensors, optim::SGDOptions(rate_).momentum(options.momentum));
  }
  optimiser_->zero_grad();
}

Updater::~Updater() = default;

void Updater::update(int64_t step, int64_t total) {
  const torch::NoGradGuard no_gradients;
  for (const auto& [name, parameter] : parameters_) {
    if (weight_decay_ > 0 && decays(parameter) && parameter.grad().defined())
      parameter.grad().add_(parameter, weight_decay_);
  }
  optimiser_->param_groups().front().options().set_lr(
      rate_ * rate_factor(schedule_, static_cast<double>(step), static_cast<double>(total)));
  optimiser_->step();
  optimiser_->zero_grad();
}

void Updater::save(NamedTensors& state) const {
  for (const auto& [name, parameter] : parameters_) {
    const auto found = optimiser_->state().find(parameter.unsafeGetTensorImpl());
    if (found == optimiser_->state().end()) continue;
    if (adam_) {
      const auto& adam = dynamic_cast<const optim::AdamParamState&>(*found->second);
      state[key("first", name)] = adam.exp_avg();
      state[key("second", name)] = adam.exp_avg_sq();
      state[key("steps", name)] = torch::tensor(adam.step());
    } else {
      state[key("first", name)] = dynamic_cast<const optim::SGDParamState&>(*found->second).momentum_buffer();
    }
  }
}

void Updater::restore(const NamedTensors& state) {
  for (const auto& [name, parameter] : parameters_) {
    if (!state.contains(key("first", name))) continue;
    const auto saved = [&](const char* part) {
      return torch::empty_like(parameter).copy_(state.at(key(part, name)));
    };
    auto& place = optimiser_->state()[parameter.unsafeGetTensorImpl()];
    if (adam_) {
      auto adam = std::make_unique<optim::AdamParamState>();
      adam->exp_avg(saved("first"))
          .exp_avg_sq(saved("second"))
          .step(state.at(key("steps", name)).item<int64_t>());
      place = std::move(adam);
    } else {
      auto sgd = std::make_unique<optim::SGDParamState>();
      sgd->momentum_buffer(saved("first"));
      place = std::move(sgd);
    }
  }
}

}  // namespace harmonium::detail
