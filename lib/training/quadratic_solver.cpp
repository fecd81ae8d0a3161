#include "training/quadratic_solver.hpp"

#include "derive/linearity.hpp"
#include "derive/stack.hpp"
#include "derive/standing_record.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

double scalar_of(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }
double length_of(const Tensor& x) { return std::sqrt(scalar_of(x, x)); }

/// The share of the first gradient below which rounding decides.
double precision_of_solution(const Tensor& x) { return x.scalar_type() == torch::kDouble ? 1e-10 : 1e-5; }

std::string obstacle_to_solving(Model& model, const Objective& objective, const Dataset& data,
                                const TrainOptions& options) {
  if (!objective.traits().quadratic || is_stack(model) || !all_units(model.modelled_layer(), is_continuous))
    return "that is for score matching on continuous units";
  if (options.lbfgs_iterations > 0) return "--lbfgs is given too";
  if (data.stream || has_holes(data) || has_holes(options.validation)) return "it needs whole rows in memory";
  if (const QuietSteps hooks(model); hooks.model_has_hooks() || hooks.model_has_penalty())
    return "the model has a penalty or a constraint of its own";
  std::vector<Tensor> trained;
  for (const auto& [name, parameter] : distinct_parameters(model)) {
    if (parameter.requires_grad() && std::ranges::count(options.frozen, name) == 0)
      trained.push_back(parameter);
  }
  return is_linear_in_parameters(model, trained)
             ? ""
             : "the energy has hidden units, or is not seen to be linear in the parameters";
}

}  // namespace

TrainOptions with_solver_chosen(Model& model, const Objective& objective, const Dataset& data,
                                TrainOptions options) {
  const bool open = options.epochs < 0 && options.optimiser == "adam" && options.learning_rate == 0 &&
                    options.momentum < 0 && options.schedule == "constant" && options.ema == 0;
  if (options.solve < 0 && !open) options.solve = 0;
  if (options.solve == 0) return options;
  const auto obstacle = obstacle_to_solving(model, objective, data, options);
  if (options.solve > 0 && !obstacle.empty())
    fail("the loss cannot be solved as a quadratic, since {}; leave out --solve", obstacle);
  constexpr int64_t most_passes = 1000;
  if (options.solve < 0) options.solve = obstacle.empty() ? most_passes : 0;
  if (options.solve > 0 && options.epochs < 0) options.epochs = 0;
  return options;
}

void QuadraticSolver::start(const Tensor& x, const Gradient& gradient_at) {
  x_ = x;
  gradient_ = gradient_at(x);
  scale_ = length_of(x.any().item<bool>() ? gradient_at(torch::zeros_like(x)) : gradient_);
  if (scale_ == 0) scale_ = length_of(gradient_);
}

bool QuadraticSolver::step(const Gradient& gradient_at, const Proximal& proximal) {
  return proximal ? proximal_step(gradient_at, proximal) : conjugate_step(gradient_at);
}

bool QuadraticSolver::conjugate_step(const Gradient& gradient_at) {
  const double residual = length_of(gradient_), precision = precision_of_solution(x_);
  if (residual <= precision * scale_) return false;
  if (!direction_.defined()) direction_ = -gradient_;
  // A long probe keeps the difference clear of both gradients' rounding.
  const double length = length_of(direction_), probe = 4 * (1 + length_of(x_)) / length;
  const auto product = gradient_at(x_.add(direction_, probe)).sub_(gradient_).div_(probe);
  const double bend = scalar_of(direction_, product), curvature = bend / (length * length);
  curvature_ = std::max(curvature_, curvature);
  if (!(curvature > 1e-2 * precision * curvature_)) {
    if (residual <= std::sqrt(precision) * scale_) return false;
    fail(
        "the loss falls without bound, since the rows are too few or too alike to settle all the parameters; "
        "add a penalty such as --l2, or more rows");
  }
  const double step = -scalar_of(gradient_, direction_) / bend;
  x_ = x_.add(direction_, step);
  gradient_ = gradient_.add(product, step);
  direction_ = (direction_ * (scalar_of(gradient_, product) / bend)).sub_(gradient_);
  return true;
}

/// Beck and Teboulle's method. The step is one over the curvature, which is raised when a move meets a
/// greater one, and the momentum is dropped when it points uphill.
bool QuadraticSolver::proximal_step(const Gradient& gradient_at, const Proximal& proximal) {
  const double momentum = run_ / (run_ + 3);
  const auto y = run_ > 0 ? x_.add(direction_, momentum) : x_,
             slope = run_ > 0 ? gradient_.add(change_, momentum) : gradient_;
  curvature_ = curvature_ > 0 ? 0.9 * curvature_ : 1e-3;
  for (;;) {
    const auto next = y.add(slope, -1 / curvature_);
    proximal(next, 1 / curvature_);
    const auto move = next - y;
    const double length = length_of(move);
    // Kinks slow the last digits down, and they matter little.
    if (curvature_ * length <= 3 * std::pow(precision_of_solution(x_), 0.9) * scale_ &&
        (run_ == 0 || curvature_ * length_of(direction_) <= std::sqrt(precision_of_solution(x_)) * scale_))
      return false;
    const auto next_gradient = gradient_at(next);
    const double met = length > 0 ? scalar_of(next_gradient - slope, move) / (length * length) : 0;
    if (!std::isfinite(met)) fail("the loss falls without bound; add a penalty such as --l2, or more rows");
    if (met > curvature_) {
      curvature_ = 1.3 * met;
      continue;
    }
    direction_ = next - x_;
    change_ = next_gradient - gradient_;
    run_ = scalar_of(move, direction_) < 0 ? 0 : run_ + 1;
    std::tie(x_, gradient_) = std::pair(next, next_gradient);
    return true;
  }
}

void QuadraticSolver::save(NamedTensors& state) const {
  if (!started()) return;
  for (const auto& [name, values] :
       {std::pair("x", x_), {"gradient", gradient_}, {"direction", direction_}, {"change", change_}}) {
    if (values.defined()) state[std::string("solver/") + name] = values;
  }
  state["solver/numbers"] = torch::tensor({scale_, curvature_, run_}, torch::kDouble);
}

void QuadraticSolver::restore(const NamedTensors& state, torch::Device device) {
  if (!state.contains("solver/x")) return;
  for (const auto& [name, values] : {std::pair("solver/x", &x_),
                                     {"solver/gradient", &gradient_},
                                     {"solver/direction", &direction_},
                                     {"solver/change", &change_}})
    *values = state.contains(name) ? state.at(name).to(device) : Tensor();
  const auto numbers = state.at("solver/numbers").accessor<double, 1>();
  std::tie(scale_, curvature_, run_) = std::tuple(numbers[0], numbers[1], numbers[2]);
}

}  // namespace harmonium::detail
