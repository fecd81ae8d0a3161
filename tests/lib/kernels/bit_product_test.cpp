#include "ir/ops/project.hpp"
#include "support/simd.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("products with two-state rows match dense ones on every SIMD target") {
  const auto [rows, inner, columns] =
      GENERATE(std::tuple(24, 1, 24), std::tuple(25, 33, 67), std::tuple(1030, 70, 31));
  const double low = GENERATE(0.0, -1.0);
  const bool transposed = GENERATE(false, true);
  CAPTURE(rows, inner, columns, low, transposed);
  auto generator = make_generator(3);
  const auto states = low + (1 - low) * torch::randint(2, {rows, inner}, generator, torch::kDouble);
  const auto stored = torch::randn({inner, columns}, generator, torch::kDouble);
  const auto matrix = transposed ? stored.t().contiguous().t() : stored;
  const auto upstream = torch::randn({rows, columns}, generator, torch::kDouble);
  // One entry that is no state, in the last place that is looked at, must bring the dense product back.
  for (const double last : {1.0, 0.5, -1 - low}) {
    states[-1][-1] = last;
    on_every_simd_target([&](torch::ScalarType type) {
      const auto M = matrix.to(type).detach().requires_grad_();
      const auto product = detail::project_states(states.to(type), low, M);
      const double tolerance = type == torch::kFloat ? 1e-4 : 1e-12;
      CHECK(absolute_error(product, states.mm(matrix)) < tolerance);
      CHECK(absolute_error(detail::derivative(product * upstream, M, false), states.t().mm(upstream)) <
            tolerance);
    });
  }
}

TEST_CASE("a product with two-state rows has second derivatives") {
  auto generator = make_generator(4);
  const auto states = torch::randint(2, {30, 26}, generator, torch::kDouble);
  const auto M = torch::randn({26, 25}, generator, torch::kDouble).requires_grad_();
  const auto second = [&](const Tensor& product) {
    return detail::derivative(detail::derivative(product.sin(), M, true).square(), M, false);
  };
  CHECK(absolute_error(second(detail::project_states(states, 0, M)), second(states.mm(M))) < 1e-9);
}

}  // namespace harmonium::test
