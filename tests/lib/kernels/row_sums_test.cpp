#include "applications/proteins/alignment.hpp"
#include "ir/ops/project.hpp"
#include "support/simd.hpp"
#include "training/symmetric.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("products with one-hot rows match dense ones on every SIMD target") {
  const auto [rows, sites, states] = GENERATE(std::tuple(24, 3, 9), std::tuple(70, 7, 21));
  const bool transposed = GENERATE(false, true);
  CAPTURE(rows, sites, states, transposed);
  auto generator = make_generator(3);
  const auto x = torch::one_hot(torch::randint(states, {rows, sites}, generator, torch::kLong), states)
                     .flatten(1)
                     .to(torch::kDouble);
  x[1].zero_();
  const auto stored = torch::randn({x.size(1), x.size(1)}, generator, torch::kDouble);
  const auto matrix = transposed ? stored.t() : stored,
             upstream = torch::randn(x.sizes(), generator, torch::kDouble);
  on_every_simd_target([&](torch::ScalarType type) {
    const auto M = matrix.to(type).detach().requires_grad_();
    const auto product = detail::project_states(x.to(type), 0, M);
    const double tolerance = type == torch::kFloat ? 1e-4 : 1e-12;
    CHECK(absolute_error(product, x.mm(matrix)) < tolerance);
    CHECK(absolute_error(detail::derivative(product * upstream, M, false), x.t().mm(upstream)) < tolerance);
    CHECK(absolute_error(detail::project_both_ways(x.to(type), 0, M.detach()), x.mm(matrix + matrix.t())) <
          tolerance);
  });
}

TEST_CASE("a symmetric matrix goes to its triangle and back, on every SIMD target") {
  const auto side = GENERATE(3, 64, 135);
  const auto noise = torch::randn({side, side}, make_generator(1));
  on_every_simd_target([&](torch::ScalarType type) {
    const auto square = (noise + noise.t()).contiguous().to(type), back = torch::empty_like(square);
    const auto triangle = detail::lower_triangle(square);
    CHECK(triangle.equal(square.masked_select(torch::ones_like(square, torch::kBool).tril())));
    detail::fill_symmetric(back, triangle);
    CHECK(back.equal(square));
    square[1][-1] += 1;
    CHECK(!detail::lower_triangle(square).defined());
  });
}

TEST_CASE("neighbours are counted as by comparing all pairs, on every SIMD target") {
  const auto sites = GENERATE(5, 64, 150);
  auto generator = make_generator(1);
  const auto changed = torch::rand({101, sites}, generator) < 0.3 * torch::rand({101, 1}, generator);
  const auto codes = (changed * torch::randint(21, {101, sites}, generator)).to(torch::kByte);
  const auto agreements = (codes.unsqueeze(1) == codes).sum(2);
  const auto expected = (5 * agreements >= 4 * sites).sum(1).to(torch::kDouble).reciprocal();
  on_every_simd_target(
      [&](torch::ScalarType /*type*/) { CHECK(detail::neighbour_weights(codes, 0.8).equal(expected)); });
}

}  // namespace harmonium::test
