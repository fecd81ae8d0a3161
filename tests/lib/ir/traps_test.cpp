#include <torch/csrc/autograd/custom_function.h>

#include "support/brute_force.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// An RBM whose hidden input is `input(model, v)`.
Custom rbm_with(const std::function<Tensor(Custom&, const Tensor&)>& input) {
  return {{binary(4)}, {binary(2)}, {{"W", {4, 2}}}, [input](Custom& m, auto& v, auto& h) {
            return -(input(m, v) * h["h"]).sum(1);
          }};
}

double error_of_free_energy(Model& model, const Tensor& v, const Tensor& hidden_input) {
  return absolute_error(free_energy(model, v), -hidden_input.exp().log1p().sum(1));
}

}  // namespace

TEST_CASE("a tensor of unknown origin does not pass for a constant") {
  auto model = rbm_with([](Custom& m, const Tensor& v) {
    const auto rows = v.detach().contiguous();
    return torch::from_blob(rows.data_ptr(), rows.sizes(), rows.options()).clone().mm(m["W"]);
  });
  CHECK_THAT(route(model, "free_energy"),
             ContainsSubstring("general") && ContainsSubstring("unknown origin"));
  const auto v = random_visible(model, 9);
  CHECK(error_of_free_energy(model, v, v.mm(model["W"])) < 1e-12);
}

TEST_CASE("a write through a view does not go unnoticed") {
  auto model = rbm_with([](Custom& m, const Tensor& v) {
    auto x = v.clone();
    x.select(1, 0).mul_(3);
    return x.mm(m["W"]);
  });
  const auto v = random_visible(model, 9);
  CHECK(error_of_free_energy(model, v, (v * torch::tensor({3, 1, 1, 1})).mm(model["W"])) < 1e-12);
}

TEST_CASE("parameters that start at zero hide no structure") {
  auto model = rbm_with([](Custom& m, const Tensor& v) { return v.mm(m["W"]).square(); });
  set_all(model["W"], 0);
  CHECK_THAT(explain(model).routes.at("flip_differences").cost, !ContainsSubstring("kernel"));

  Custom coupled({binary(3)}, {binary(2)}, {{"L", {2, 2}}},
                 [](Custom& m, auto& v, auto& h) { return (h["h"].mm(m["L"]) * h["h"]).sum(1) + v.sum(1); });
  set_all(coupled["L"], 0);
  CHECK(explain(coupled).order == "'h' over 4 states");
  CHECK(coupled["L"].abs().sum().item<double>() == 0);
}

TEST_CASE("a branch on item() takes effect") {
  auto model = rbm_with(
      [](Custom& m, const Tensor& v) { return v.mm(m["W"]) * (m["W"].sum().item<double>() > 0 ? 2 : 5); });
  CHECK_THAT(route(model, "free_energy"), ContainsSubstring("general: 'item'"));
  const auto v = random_visible(model, 9);
  for (const double weight : {0.3, -0.3}) {
    set_all(model["W"], weight);
    CHECK(error_of_free_energy(model, v, v.mm(model["W"]) * (weight > 0 ? 2 : 5)) < 1e-12);
  }
}

TEST_CASE("random draws in an energy take effect") {
  Tensor noise;
  auto model = rbm_with(
      [&](Custom& m, const Tensor& v) { return v.mm(m["W"]) + (noise = torch::randn({2}, v.options())); });
  CHECK_THAT(route(model, "free_energy"), ContainsSubstring("general") && ContainsSubstring("random"));
  const auto v = random_visible(model, 9);
  torch::manual_seed(0);
  std::vector<Tensor> draws;
  double worst = 0;
  for (int call = 0; call < 200; ++call) {
    const auto energies = free_energy(model, v);
    worst = std::max(worst, absolute_error(energies, -(v.mm(model["W"]) + noise).exp().log1p().sum(1)));
    draws.push_back(torch::cat({noise, noise.square()}));
  }
  // Each call is exact for one draw, and the draws are fresh.
  CHECK(worst < 1e-12);
  CHECK(z_score(torch::stack(draws), torch::tensor({0.0, 0.0, 1.0, 1.0}, torch::kDouble)) < 4.5);
}

TEST_CASE("the number of rows takes effect") {
  const auto factor = GENERATE(
      +[](int64_t rows) { return 1.0 / static_cast<double>(rows); },
      +[](int64_t rows) { return rows > 150 ? 2.0 : 1.0; });
  auto model = rbm_with([&](Custom& m, const Tensor& v) { return v.mm(m["W"]) * factor(v.size(0)); });
  for (const int64_t rows : {1, 3, 8, 200}) {
    const auto v = random_visible(model, rows);
    CHECK(error_of_free_energy(model, v, v.mm(model["W"]) * factor(rows)) < 1e-12);
  }
}

TEST_CASE("a plain C++ member takes effect, on the fast path") {
  double temperature = 1;
  auto model = rbm_with([&](Custom& m, const Tensor& v) { return v.mm(m["W"]) / temperature; });
  const auto v = random_visible(model, 9);
  for (const double value : {1.0, 2.5, 0.5}) {
    temperature = value;
    CHECK(error_of_free_energy(model, v, v.mm(model["W"]) / value) < 1e-12);
    CHECK(route(model, "flip_differences") == "fast");
  }
}

TEST_CASE("a coupling that a member or a buffer switches on later is refused then") {
  double strength = 0;
  const auto buffer = torch::zeros({}, torch::kDouble);
  Custom model({binary(3)}, {binary(2)}, {{"W", {3, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]) * h["h"]).sum(1) + (strength + buffer) * h["h"].select(1, 0) * h["h"].select(1, 1);
  });
  model.register_buffer("buffer", buffer);
  const auto v = random_visible(model, 5);
  CHECK(explain(model).order.empty());
  GENERATE(true, false) ? void(strength = 1) : void(buffer.fill_(1));
  CHECK(absolute_error(free_energy(model, v), brute_force::free_energy(model, v)) < 1e-12);
}

TEST_CASE("an energy that mixes rows is refused") {
  auto centred = rbm_with([](Custom& m, const Tensor& v) { return (v - v.mean(0)).mm(m["W"]); });
  CHECK_THROWS_WITH(explain(centred), ContainsSubstring("mixes rows"));
  auto normalised = rbm_with([](Custom& m, const Tensor& v) {
    return torch::batch_norm(v.mm(m["W"]), {}, {}, {}, {}, true, 0.1, 1e-5, false);
  });
  CHECK_THROWS_WITH(explain(normalised), ContainsSubstring("mixes rows"));
}

TEST_CASE("a custom autograd function keeps its own backward pass") {
  struct Doubled : torch::autograd::Function<Doubled> {
    static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) { return x * 2; }
    static std::vector<Tensor> backward(torch::autograd::AutogradContext* /*context*/,
                                        std::vector<Tensor> upstream) {
      return {upstream[0] * 2};
    }
  };
  auto model = rbm_with([](Custom& m, const Tensor& v) { return Doubled::apply(v.mm(m["W"])); });
  CHECK_THAT(route(model, "free_energy"), ContainsSubstring("custom autograd function"));
  CHECK(check(model, {.objectives = {"pl"}}));
}

}  // namespace harmonium::test
