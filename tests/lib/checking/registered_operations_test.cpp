#include <harmonium/operation.hpp>

#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// x·log(a + x²), by a loop that LibTorch cannot see into.
Tensor by_loop(const std::vector<Tensor>& operands) {
  auto result = operands[0].to(torch::kDouble, false, true).contiguous();
  const auto a = operands[1].to(torch::kDouble).contiguous();
  for (int64_t i = 0; i < result.numel(); ++i) {
    auto& x = result.data_ptr<double>()[i];
    x *= std::log(a.const_data_ptr<double>()[i] + x * x);
  }
  return result;
}

OperationRule rule_with(double factor) {
  return {by_loop, [factor](const std::vector<Tensor>& operands) {
            const auto &x = operands[0], inside = operands[1] + x.square();
            return std::vector{inside.log() + factor * x.square() / inside, x / inside};
          }};
}

Custom model_with(const Units& units, const std::function<Tensor(const std::vector<Tensor>&)>& function) {
  return {{units}, {}, {{"W", {3, 4}}, {"a", {4}}}, [=](Custom& m, auto& v, auto&) {
            return function({v.mm(m["W"]), m["a"].exp()}).sum(1) + v.square().sum(1);
          }};
}

}  // namespace

TEST_CASE("a registered operation keeps the fast path, and agrees with the same in LibTorch") {
  const auto operation = register_operation("bent", rule_with(2));
  for (const auto& units : {real(3), spin(3)}) {
    auto model = model_with(units, operation);
    auto plain = model_with(units, [](const auto& x) { return x[0] * (x[1] + x[0].square()).log(); });
    CHECK(route(model, units.discrete() ? "flip_differences" : "score_terms") == "fast");
    const auto v = random_visible(model, 5);
    const auto derived = [&](Model& m) {
      return units.discrete() ? flip_differences(m, v) : score_terms(m, v).curvature;
    };
    CHECK(absolute_error(derived(model), derived(plain)) < 1e-12);
    CHECK(check(model));
  }
}

TEST_CASE("check finds a wrong rule, and score matching refuses it") {
  auto model = model_with(real(3), register_operation("bent", rule_with(1.9)));
  CHECK_THROWS_WITH(score(model, random_visible(model, 5)), ContainsSubstring("not the slope"));
  auto on_spins = model_with(spin(3), register_operation("bent", rule_with(1.9)));
  const auto first = check(on_spins).rows.front();
  CHECK(first.status == "FAILED");
  CHECK_THAT(first.detail, ContainsSubstring("derivative 1 of 'registered::bent"));
  CHECK_THROWS_WITH(register_operation("two words", rule_with(2)), ContainsSubstring("identifier"));
}

}  // namespace harmonium::test
