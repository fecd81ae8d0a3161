// The backward pass differentiates what the forward pass ran. tests/python/histories.py tries many more ways.
#include <torch/csrc/autograd/custom_function.h>

#include "support/brute_force.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// x³, where the forward or the backward pass may work through a raw pointer.
enum class Pointers : uint8_t { none, forward, backward };
struct Cube : torch::autograd::Function<Cube> {
  static Tensor power(const Tensor& x, int exponent, bool by_pointer) {
    if (!by_pointer) return x.pow(exponent);
    auto y = x.detach().clone(torch::MemoryFormat::Contiguous);
    for (auto& entry : std::span(y.data_ptr<double>(), y.numel())) entry = std::pow(entry, exponent);
    return y;
  }
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, Pointers pointers) {
    context->save_for_backward({x});
    context->saved_data["by pointer"] = pointers == Pointers::backward;
    return power(x, 3, pointers == Pointers::forward);
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    return {3 * upstream[0] *
                power(context->get_saved_variables()[0], 2, context->saved_data["by pointer"].toBool()),
            Tensor()};
  }
};

Tensor pseudo_likelihood_of(Model& model, const Tensor& v) {
  auto generator = make_generator(0);
  return (*make_objective("pl", model))(model, {v}, generator).value;
}

Tensor slope_by(const Tensor& loss, const Tensor& x) { return detail::derivative(loss, x, false); }

}  // namespace

TEST_CASE("a member that changes before the backward pass does not reach the gradient") {
  double beta = 1;
  Tensor outside;
  const bool custom = GENERATE(false, true);
  auto model =
      std::make_unique<Custom>(std::vector{binary(64)}, std::vector<Units>(), Custom::Shapes{{"W", {64, 48}}},
                               [&](Custom& m, const Tensor& v, auto&) {
                                 auto u = (0.2 * v.mm(m["W"]) + outside).tanh();
                                 // A write into the function's result must not hide the function.
                                 return beta * (custom ? Cube::apply(u, Pointers::none).mul_(2) : u).sum(1);
                               });
  const auto W = (*model)["W"], code = torch::linspace(-1, 1, 48, torch::kDouble).requires_grad_();
  outside = code.sin() * W[0];
  const auto v = random_visible(*model, 400);
  const auto expected = detail::derivatives(brute_force::pseudo_likelihood(*model, v), {W, code}, false);
  const auto loss = pseudo_likelihood_of(*model, v);
  beta = 1.8;
  outside = torch::zeros_like(code);
  model.reset();
  CHECK(relative_error(slope_by(loss, W), expected[0]) < 1e-10);
  CHECK(relative_error(slope_by(loss, code), expected[1]) < 1e-10);
}

TEST_CASE("a step through a raw pointer is repeated by the model, which must then be unchanged") {
  double beta = 1;
  const auto pointers = GENERATE(Pointers::forward, Pointers::backward);
  Custom model({binary(5)}, {}, {{"W", {5, 4}}}, [&](Custom& m, const Tensor& v, auto&) {
    return beta * Cube::apply(v.mm(m["W"]).tanh(), pointers).sum(1);
  });
  const auto v = random_visible(model, 6);
  const detail::ForcedThresholds in_chunks({detail::Threshold::least_chunks});
  const auto loss = pseudo_likelihood_of(model, v);
  CHECK(relative_error(slope_by(loss, model["W"]),
                       slope_by(brute_force::pseudo_likelihood(model, v), model["W"])) < 1e-10);
  beta = 1.8;
  CHECK_THROWS_WITH(loss.backward(), ContainsSubstring("call backward() before you change the model"));
}

TEST_CASE("the fast path keeps the weights that it saw, if a parameter is given other contents") {
  const std::string name = GENERATE("rbm", "grbm", "ising", "conv-rbm");
  CAPTURE(name);
  const auto model = small_model(name);
  const auto v = random_visible(*model, 30);
  const auto first = model->parameters().front();
  const auto loss = [&] {
    auto generator = make_generator(0);
    return (*make_objective(name == "grbm" ? "sm" : "pl", *model))(*model, {v}, generator).value;
  };
  const auto expected = slope_by(loss(), first), pending = loss();
  first.set_data(2 * first.detach());
  CHECK(relative_error(slope_by(pending, first), expected) < 1e-12);
}

TEST_CASE("a check leaves the versions, hooks and gradients of the parameters as they were") {
  const auto model = small_model("rbm");
  const auto W = parameter(*model, "W");
  int calls = 0;
  W.register_hook([&](const Tensor& slope) { return ++calls, 0 * slope; });
  const auto earlier = W.square().sum();
  const auto version = W._version();
  CHECK(check(*model, {.objectives = {"pl"}}));
  self_check(*model, *make_objective("pl", *model), {random_visible(*model, 4)});
  CHECK(W._version() == version);
  CHECK(!W.grad().defined());
  CHECK(calls == 0);
  earlier.backward();
  CHECK(calls == 1);
}

}  // namespace harmonium::test
