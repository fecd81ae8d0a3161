#include "support/operations.hpp"
#include "derive/energy.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

Improvised around(const Operation& operation) {
  return {real(3), {}, [&](Improvised& p, const Tensor& v, const Hidden&) {
            return (operation.apply(torch::linear(v, p({3, 3}), p({3})), p) * p({3})).tanh().sum(1);
          }};
}

std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
    return "accepted";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("every operation has three right derivatives inside an energy") {
  for (const auto& operation : operations()) {
    if (operation.kind == Operation::Kind::cut || operation.kind == Operation::Kind::mixing) continue;
    CAPTURE(operation.name);
    auto model = around(operation);
    const auto v = random_visible(model, 4), direction = random_visible(model, 4, 1);
    const auto along_line = [&](double distance) {
      const auto t = torch::full({4, 1}, distance, torch::kDouble).requires_grad_();
      std::vector orders{detail::Energy(model)(v + t * direction, {}).unsqueeze(1)};
      while (orders.size() < 4) orders.push_back(detail::derivative(orders.back(), t, true));
      return torch::cat(orders, 1);
    };
    const auto refusal = refusal_of([&] { along_line(0); });
    CHECK(refusal == "accepted");
    if (refusal == "accepted") {
      constexpr double step = 1e-5;
      const auto derived = along_line(0);
      const auto measured = (along_line(step) - along_line(-step)) / (2 * step);
      CHECK(absolute_error(derived.select(1, 0), model.energy(v, {})) < 1e-12);
      CHECK(relative_error(derived.slice(1, 1), measured.slice(1, 0, 3)) < 1e-5);
    }
  }
}

TEST_CASE("the record tells smooth operations from rough, cut and mixing ones") {
  for (const auto& operation : operations()) {
    CAPTURE(operation.name);
    auto model = around(operation);
    const auto smoothness = refusal_of([&] { require_smooth(model); });
    const auto slope = refusal_of([&] { score(model, random_visible(model, 4)); });
    switch (operation.kind) {
      case Operation::Kind::smooth:
        CHECK(smoothness == "accepted");
        CHECK(slope == "accepted");
        break;
      case Operation::Kind::rough:
        CHECK_THAT(smoothness, ContainsSubstring("not smooth"));
        CHECK(slope == "accepted");
        break;
      case Operation::Kind::cut:
        CHECK_THAT(smoothness, ContainsSubstring("hides part of the slope"));
        CHECK_THAT(slope, ContainsSubstring("hides part of the slope"));
        break;
      case Operation::Kind::mixing:
        CHECK_THAT(slope, ContainsSubstring("mixes rows"));
    }
  }
}

TEST_CASE("derivatives stay finite and right far out and at zero") {
  using Function = Tensor (*)(const Tensor&);
  const auto [function, at, curvature] = GENERATE(table<Function, double, double>(
      {{[](const Tensor& v) { return torch::logaddexp(v, torch::zeros_like(v)).sum(1); }, -100, 0},
       {[](const Tensor& v) { return torch::logaddexp(v, torch::zeros_like(v)).sum(1); }, 1000, 0},
       {[](const Tensor& v) { return torch::softplus(v).sum(1); }, 1000, 0},
       {[](const Tensor& v) { return torch::softplus(v).sum(1); }, -1000, 0},
       {[](const Tensor& v) { return torch::mish(v).sum(1); }, 1000, 0},
       {[](const Tensor& v) { return torch::silu(v).sum(1); }, -1000, 0},
       {[](const Tensor& v) { return torch::elu(v).sum(1); }, 1000, 0},
       {[](const Tensor& v) { return torch::log_sigmoid(v).sum(1); }, 0, -0.5},
       {[](const Tensor& v) { return torch::softplus(v).sum(1); }, 0, 0.5},
       {[](const Tensor& v) { return v.norm(2, 1).square(); }, 0, 4}}));
  CAPTURE(at, curvature);
  Custom model({real(2)}, {}, {{"a", {}}}, [&](Custom& m, auto& v, auto&) { return function(v * m["a"]); });
  set_all(model["a"], 1);
  model.to(torch::kFloat);
  model.force_general_path(GENERATE(false, true));
  const auto terms = score_terms(model, torch::full({1, 2}, at));
  CHECK(std::abs(terms.curvature.item<double>() - curvature) < 1e-6);
  CHECK(detail::derivative(terms.curvature + terms.error, model["a"], false).isfinite().item<bool>());
}

}  // namespace harmonium::test
