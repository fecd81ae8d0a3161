#include "support/brute_force.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

Tensor rbm_energy(Custom& m, const Tensor& v, const Hidden& h) {
  return -((v.mm(m["W"]) + m["b"]) * h["h"]).sum(1) - v.mv(m["a"]);
}

/// A real unit, a bit, three states and a count up to 2, in that order.
Custom four_kinds() {
  return {{real(1), binary(1), one_hot(1, 3), counts_up_to(1, 2)},
          {binary(2)},
          {{"W", {6, 2}}, {"a", {6}}, {"b", {2}}},
          [](Custom& m, auto& v, auto& h) { return rbm_energy(m, v, h) + 0.5 * v.select(1, 0).square(); }};
}

/// −log of the unnormalised probability, with the count's base measure.
Tensor brute_energy(Model& model, const Tensor& v) {
  const auto count = v.select(1, 5);
  return brute_force::free_energy(model, v) + (count + 1).lgamma() + (3 - count).lgamma() - std::log(2);
}

Tensor with_cells(const Tensor& v, int64_t first, const Tensor& cells) {
  auto moved = v.clone();
  moved.narrow(1, first, cells.size(-1)).copy_(cells);
  return moved;
}

double loss_by(Model& model, const std::string& name, const Tensor& v) {
  auto generator = make_generator(0);
  return (*make_objective(name, model))(model, {v}, generator).value.item<double>();
}

}  // namespace

TEST_CASE("on a mixed row, each block is measured by the move that suits it") {
  auto model = four_kinds();
  const auto v = random_visible(model, 12), here = brute_energy(model, v);
  CHECK(absolute_error(free_energy(model, v), here) < 1e-10);
  const auto rise = [&](int64_t first, const Tensor& cells) {
    return brute_energy(model, with_cells(v, first, cells)) - here;
  };

  constexpr double step = 1e-4;
  const auto ahead = rise(0, v.slice(1, 0, 1) + step), behind = rise(0, v.slice(1, 0, 1) - step);
  const auto hyvarinen = 0.5 * ((ahead - behind) / (2 * step)).square() - (ahead + behind) / (step * step);
  auto pseudo = hyvarinen.clone(), ratio = hyvarinen.clone();
  const auto add_move = [&](const Tensor& log_u, const Tensor& possible) {
    pseudo += torch::where(possible, torch::softplus(-log_u), 0);
    ratio += torch::where(possible, (-log_u).sigmoid().square(), 0);
  };
  add_move(rise(1, 1 - v.slice(1, 1, 2)), here.isfinite());
  for (const int sign : {1, -1}) {
    const auto count = v.slice(1, 5) + sign;
    add_move(rise(5, count.clamp(0, 2)), ((count >= 0) & (count <= 2)).squeeze(1));
  }
  std::vector<Tensor> rises;
  for (const auto& state : torch::eye(3, torch::kDouble).unbind()) rises.push_back(rise(2, state));
  const auto log_u = torch::stack(rises, 1);
  pseudo += (-log_u).logsumexp(1);
  ratio += ((-log_u).sigmoid().square() * (1 - v.slice(1, 2, 5))).sum(1);

  CHECK(std::abs(loss_by(model, "pl", v) - pseudo.mean().item<double>()) < 1e-5);
  for (const auto* name : {"rm", "sm"})
    CHECK(std::abs(loss_by(model, name, v) - ratio.mean().item<double>()) < 1e-5);
  CHECK(absolute_error(log_conditional(model, v, 2), -(-log_u).logsumexp(1)) < 1e-10);
  CHECK(check(model));
}

TEST_CASE("the mixed objectives find planted parameters from the exact distribution") {
  auto model = four_kinds();
  const auto axis = [](int64_t count) { return torch::arange(count, torch::kDouble); };
  Dataset grid(torch::cartesian_prod({axis(41) / 2 - 10, axis(2), axis(3), axis(3)}));
  const auto v = to_batch(model, grid).values;
  const auto planted = (-brute_energy(model, v)).softmax(0).detach();
  grid.weights = planted;
  for (const auto& values : model.parameters()) set_values(values, 0.5 * values);
  const auto* name = GENERATE("pl", "rm", "mpf");
  CAPTURE(name);
  const auto divergence = [&] {
    return (planted * (planted.log() - (-brute_energy(model, v)).log_softmax(0))).sum().item<double>();
  };
  CHECK(divergence() > 0.02);
  train(model, *make_objective(name, model), grid, {.epochs = 0, .lbfgs_iterations = 60});
  CHECK(divergence() < 1e-4);
}

TEST_CASE("annealing finds the partition function of a mixed layer") {
  auto model = four_kinds();
  const auto axis = [](int64_t count) { return torch::arange(count, torch::kDouble); };
  const auto v =
      to_batch(model, torch::cartesian_prod({axis(41) / 2 - 10, axis(2), axis(3), axis(3)})).values;
  const auto exact = (-brute_energy(model, v)).logsumexp(0).item<double>() + std::log(0.5);
  CHECK(std::abs(log_partition(model).item<double>() - exact) < 1e-8);
  auto generator = make_generator(0);
  const auto rows = torch::cat({torch::randn({60, 1}, generator), torch::randint(2, {60, 1}, generator),
                                torch::randint(3, {60, 2}, generator)},
                               1);
  const auto found = log_likelihood(model, rows, {.method = "ais", .chains = 200, .temperatures = 100}).log_z;
  CHECK(std::abs(found.value - exact) < 4.5 * found.error);
  CHECK(found.error < 0.03);
}

TEST_CASE("weighted score matching finds the shape and the rate of positive data") {
  Custom model({positive(1)}, {}, {{"log_shape", {1}}, {"log_rate", {1}}}, [](Custom& m, auto& v, auto&) {
    return (m["log_rate"].exp() * v + (1 - m["log_shape"].exp()) * v.log()).sum(1);
  });
  // With a shape below 1 the density is infinite at 0, where plain score matching fails.
  const double shape = GENERATE(0.7, 3.0), rate = 2;
  Dataset grid(torch::linspace(-30, 4, 300, torch::kDouble).exp().unsqueeze(1));
  grid.weights = (grid.values.pow(shape) * (-rate * grid.values).exp()).squeeze(1);
  train(model, *make_objective("sm", model), grid, {.epochs = 0, .lbfgs_iterations = 50});
  CHECK(std::abs(model["log_shape"].exp().item<double>() - shape) < 1e-4);
  CHECK(std::abs(model["log_rate"].exp().item<double>() - rate) < 1e-4);
}

TEST_CASE("an energy with context is fitted as a conditional distribution") {
  struct Regression : Model {
    Tensor slope = register_parameter("slope", torch::zeros({2}, torch::kDouble));
    Regression() {
      visible("y", real(1));
      context("u", real(2));
    }
    Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
      return 0.5 * (columns_of(v, "y").squeeze(1) - columns_of(v, "u").mv(slope)).square();
    }
  } model;
  auto generator = make_generator(0);
  const auto u = 2 * torch::randn({200, 2}, generator, torch::kDouble) + 1;
  const auto y = u.sum(1, true) + torch::randn({200, 1}, generator, torch::kDouble);
  const auto rows = torch::cat({y, u}, 1);
  train(model, *make_objective("sm", model), rows, {.epochs = 0, .lbfgs_iterations = 20});
  CHECK(absolute_error(model.slope, torch::linalg_solve(u.t().mm(u), u.t().mm(y)).squeeze(1)) < 1e-6);
  CHECK(advance(model, {rows}, 3, generator).v.slice(1, 1).equal(u));
  CHECK_THROWS_WITH(make_objective("sml", model), ContainsSubstring("context"));
  CHECK_THROWS_WITH(condition_on(model, rows.index_fill(1, torch::tensor({1}), NAN), generator),
                    ContainsSubstring("context"));
}

}  // namespace harmonium::test
