#include "support/brute_force.hpp"

#include <numbers>

namespace harmonium::test::brute_force {
namespace {

/// Some states of some units, [states, width], and the logarithm of the measure that each stands for.
struct Grid {
  Tensor states;
  Tensor log_weights;
};

Grid grid_of_one(const Units& units) {
  if (units.support == "pool")
    return {torch::eye(units.states + 1, torch::kDouble).slice(1, 0, -1),
            torch::zeros({units.states + 1}, torch::kDouble)};
  if (units.discrete()) {
    const auto states =
        units.states > 1
            ? torch::eye(units.states, torch::kDouble)
            : torch::tensor({units.support == "spin" ? -1.0 : 0.0, 1.0}, torch::kDouble).unsqueeze(1);
    return {states, torch::zeros({states.size(0)}, torch::kDouble)};
  }
  if (units.support == "ordered") {
    const auto levels = torch::arange(units.high + 1, torch::kDouble);
    return {levels.unsqueeze(1), torch::zeros_like(levels)};
  }
  if (units.support == "angle" || (units.support == "sphere" && units.coordinates == 2)) {
    constexpr double step = 2 * std::numbers::pi / 48;
    const auto x = step * torch::arange(48, torch::kDouble);
    return {units.support == "angle" ? x.unsqueeze(1) : torch::stack({x.cos(), x.sin()}, 1),
            torch::full_like(x, std::log(step))};
  }
  if (units.support == "real" || units.support == "interval") {
    // Gauss-Legendre nodes on each side of zero, where a rectified unit has its kink. They are the
    // eigenvalues of the polynomials' recurrence.
    constexpr double reach = 11;
    const auto n = torch::arange(1, 28, torch::kDouble);
    const auto [nodes, vectors] = torch::linalg_eigh((n / (4 * n * n - 1).sqrt()).diag(-1));
    if (const double length = units.high - units.low; length > 0)
      return {(units.low + length * (nodes + 1) / 2).unsqueeze(1), (length * vectors[0].square()).log()};
    const auto x = (nodes + 1) * reach / 2;
    return {torch::cat({-x, x}).unsqueeze(1), (reach * vectors[0].square()).log().repeat(2)};
  }
  // x = exp(t − exp(−t)) makes the integrand vanish quickly at both ends.
  const auto t = torch::arange(-3.1, 3.6, 0.14, torch::kDouble);
  const auto log_x = t - (-t).exp();
  return {log_x.exp().unsqueeze(1), log_x + (-t).exp().log1p() + std::log(0.14)};
}

Grid grid_of(const Layer& layer) {
  Grid all{torch::zeros({1, 0}, torch::kDouble), torch::zeros({1}, torch::kDouble)};
  for (const auto& block : layer) {
    const auto one = grid_of_one(block.units);
    for (int64_t unit = 0; unit < block.units.count(); ++unit) {
      all = {torch::cat({all.states.repeat_interleave(one.states.size(0), 0),
                         one.states.repeat({all.states.size(0), 1})},
                        1),
             (all.log_weights.unsqueeze(1) + one.log_weights).flatten()};
    }
  }
  return all;
}

/// Of each row with each state of the hidden layer's grid.
Tensor log_masses(Model& model, const Tensor& v) {
  const auto [h, log_weights] = grid_of(model.hidden_layer());
  const auto energies =
      model.energy(v.repeat_interleave(h.size(0), 0), Hidden(model.hidden_layer(), h.repeat({v.size(0), 1})));
  return log_weights - energies.view({v.size(0), -1});
}

}  // namespace

Tensor free_energy(Model& model, const Tensor& v) { return -log_masses(model, v).logsumexp(1); }

std::pair<Tensor, Tensor> posterior(Model& model, const Tensor& v) {
  return {grid_of(model.hidden_layer()).states, log_masses(model, v).softmax(1)};
}

Derivatives derivatives(Model& model, const Tensor& v, double step) {
  const auto width = v.size(1);
  const auto moves = torch::tensor({-2, -1, 1, 2}, torch::kDouble).view({4, 1, 1, 1}) * step *
                     torch::eye(width, v.options());
  const auto values = free_energy(model, torch::cat({v, (v.unsqueeze(1) + moves).flatten(0, 2)}));
  const auto centre = values.slice(0, 0, v.size(0)).unsqueeze(1);
  const auto f = (values.slice(0, v.size(0)).view({4, -1, width}) - centre).unbind();
  const auto bends = (16 * (f[2] + f[1]) - (f[3] + f[0])) / (12 * step * step);
  return {(8 * (f[2] - f[1]) - (f[3] - f[0])) / (12 * step), bends.sum(1), bends};
}

Tensor bend_along(Model& model, const Tensor& v, const Tensor& direction, double step) {
  const auto f = [&](double times) { return free_energy(model, v + times * step * direction); };
  return (16 * (f(1) + f(-1)) - (f(2) + f(-2)) - 30 * f(0)) / (12 * step * step);
}

Tensor pseudo_likelihood(Model& model, const Tensor& v) {
  const auto& units = model.visible_layer().front().units;
  const auto choices = grid_of_one(units).states;
  auto total = torch::zeros({}, torch::kDouble);
  for (int64_t unit = 0; unit < units.count(); ++unit) {
    const auto changed = v.repeat({choices.size(0), 1, 1});
    changed.narrow(2, unit * units.states, units.states).copy_(choices.unsqueeze(1));
    const auto energies = free_energy(model, changed.flatten(0, 1)).view({choices.size(0), -1});
    total = total + (free_energy(model, v) + (-energies).logsumexp(0)).mean();
  }
  return total;
}

Tensor visible_mean(Model& model, const Tensor& h) {
  const auto v = grid_of(model.visible_layer()).states;
  return (-model.energy(v, Hidden(model.hidden_layer(), h.repeat({v.size(0), 1})))).softmax(0).matmul(v);
}

}  // namespace harmonium::test::brute_force
