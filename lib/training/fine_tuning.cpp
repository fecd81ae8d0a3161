#include <torch/utils.h>

#include "ranks/sharing.hpp"
#include "training/free_entries.hpp"
#include "training/measure.hpp"
#include "training/trainer.hpp"
#include "util/fail.hpp"

// The trainer's iterations on the whole data set: of L-BFGS, or of the solver of a quadratic.
namespace harmonium::detail {
namespace {

/// Narrow rows cost less than the calls that take them. Draws and ranks go by chunks, so those keep theirs.
int64_t rows_at_once(Model& model, Objective& objective, const VisibleData& data) {
  constexpr int64_t usual = 500, numbers = 1 << 19;
  auto generator = make_generator(0);
  if (ranks::count() > 1 || !objective.draw(model, data.batch(0, 1), generator).empty()) return usual;
  return std::clamp<int64_t>(numbers / width(model.visible_layer()), usual, 10 * usual);
}

}  // namespace

Tensor Trainer::flat_parameters() const { return flattened(values_of(trainable_)); }

void Trainer::set_flat_parameters(const Tensor& x) { assign(trainable_, unflattened(x, trainable_)); }

/// Under penalties with kinks this is orthant-wise L-BFGS: a move stops at zero, and the shortest subgradient
/// stands for the gradient.
Lbfgs::Point Trainer::evaluate_whole(const Tensor& x) {
  set_flat_parameters(x);
  for (const auto& [name, shrinkage] : shrinkages_) {
    if (!lbfgs_.started() || !shrinkage.makes_zeros()) continue;
    const auto values = trainable_.at(name).detach();
    const auto own = [&](const Tensor& flat) {
      return unflattened(flat, trainable_).at(name).to(values.options());
    };
    shrinkage.stop_at_zeros(values, own(lbfgs_.point().x), own(lbfgs_.point().gradient));
  }
  constrain();
  for (const auto& [name, parameter] : trainable_) parameter.mutable_grad() = torch::zeros_like(parameter);
  double value = INFINITY;
  try {
    const auto& rows = imputed_ ? *imputed_ : data_;
    if (rows_at_once_ == 0) rows_at_once_ = rows_at_once(model_, objective_, rows);
    value =
        measure(model_, objective_, rows, options_.seed, Pass::penalised_gradient, rows_at_once_).at("loss");
  } catch (const Error&) {
    // An overflow, or a conditional that cannot be normalised: the line search steps back.
    if (!lbfgs_.started()) throw;
  }
  ranks::sum_gradients(values_of(trainable_));
  std::vector<Tensor> gradients;
  for (const auto& [name, parameter] : trainable_) {
    auto shrinkage = shrinkages_[name];
    shrinkage.l2 += decays(parameter) ? options_.weight_decay / 2 : 0;
    const auto values = parameter.detach();
    value += shrinkage.value(values);
    gradients.push_back(
        shrinkage.steepest(values, std::exchange(parameter.mutable_grad(), {}).add(values, 2 * shrinkage.l2))
            .flatten());
  }
  return {flat_parameters(), value, torch::cat(gradients).to(torch::kCPU, torch::kDouble)};
}

/// With holes this is Monte Carlo EM. Each round draws them anew, and takes a few iterations on those draws.
/// The last goes on to the minimum.
void Trainer::fine_tune() {
  constexpr int64_t rounds = 12, steps_for_holes = 10;
  auto& iterations = progress_.lbfgs_iterations;
  const auto length = std::clamp<int64_t>(whole_passes() / (2 * rounds), 1, 10);
  const bool starting = !lbfgs_.started(), in_rounds = imputed_ && iterations < rounds * length;
  if (starting) {
    assign(trainable_, std::exchange(average_, {}));
    install(result_);
    progress_.epochs_since_best = 0;
  }
  const bool redraws = imputed_ && iterations <= rounds * length && iterations % length == 0;
  if (redraws) {
    lbfgs_ = {};
    holes_.advance_all(model_, *imputed_, steps_for_holes, generator_);
  }
  if (!lbfgs_.started()) lbfgs_.start(evaluate_whole(flat_parameters()));
  const bool moved = lbfgs_.step([&](const Tensor& x) { return evaluate_whole(x); },
                                 model_.tensor_options().dtype() == torch::kDouble ? 1e-17 : 1e-8);
  set_flat_parameters(lbfgs_.point().x);
  iterations += moved ? 1 : in_rounds ? length - iterations % length : 0;
  progress_.lbfgs_done = !moved && !in_rounds;
  progress_.reason = progress_.lbfgs_done ? "L-BFGS found no lower loss" : "all L-BFGS iterations done";
}

Tensor Trainer::smooth_gradient(const Tensor& x) {
  set_flat_parameters(x);
  const auto gradient = torch::zeros_like(x);
  const auto parts = unflattened(gradient, trainable_);
  for (const auto& [name, parameter] : trainable_) parameter.mutable_grad() = torch::zeros_like(parameter);
  measure(model_, objective_, data_, options_.seed, Pass::penalised_gradient);
  ranks::sum_gradients(values_of(trainable_));
  for (const auto& [name, parameter] : trainable_) {
    const double decay = 2 * shrinkages_[name].l2 + (decays(parameter) ? options_.weight_decay : 0);
    parts.at(name).copy_(std::exchange(parameter.mutable_grad(), {})).add_(parameter.detach(), decay);
  }
  return gradient;
}

void Trainer::solve() {
  const auto gradient_at = [&](const Tensor& x) { return smooth_gradient(x); };
  if (!solver_.started()) {
    average_.clear();
    install(result_);
    progress_.epochs_since_best = 0;
    solver_.start(flat_parameters().to(model_.tensor_options()), gradient_at);
  }
  QuadraticSolver::Proximal proximal;
  if (std::ranges::any_of(shrinkages_, [](const auto& entry) { return entry.second.makes_zeros(); })) {
    proximal = [&](const Tensor& x, double step) {
      for (const auto& [name, values] : unflattened(x, trainable_)) {
        if (shrinkages_[name].makes_zeros())
          shrinkages_[name].shrink(values, torch::full({}, step, x.options()));
      }
    };
  }
  const bool moved = solver_.step(gradient_at, proximal);
  set_flat_parameters(solver_.x());
  progress_.lbfgs_iterations += moved ? 1 : 0;
  progress_.lbfgs_done = !moved;
  progress_.reason = moved ? "the solver stopped before the minimum" : "the quadratic loss is solved";
  if (moved && progress_.lbfgs_iterations == options_.solve)
    warn(fmt::format(
        "the loss is not at its minimum after {} passes; raise --solve, or add a penalty such as --l2",
        options_.solve));
}

}  // namespace harmonium::detail
