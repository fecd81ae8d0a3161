#include <ATen/Parallel.h>

#include "harmonium/flip_losses.hpp"
#include "support/simd.hpp"
#include "util/autograd.hpp"
#include "util/parallel.hpp"

namespace harmonium::test {

TEST_CASE("the losses of flips and their slopes keep their digits in both tails, on every SIMD target") {
  const auto exact = torch::linspace(-40, 40, 321, torch::kDouble);
  const auto flips = 1 / (1 + exact.exp()), stays = 1 / (1 + (-exact).exp());
  on_every_simd_target([&](torch::ScalarType type) {
    const auto log_u = exact.to(type).clone().requires_grad_();
    const auto close = [&](const Tensor& actual, const Tensor& expected) {
      return actual.to(torch::kDouble).allclose(expected, type == torch::kFloat ? 1e-6 : 1e-14, 0);
    };
    const auto logarithmic = detail::logarithmic_flip_loss(log_u), squared = detail::squared_flip_loss(log_u);
    CHECK(close(logarithmic, (-exact).exp().log1p()));
    CHECK(close(detail::derivative(logarithmic, log_u, false), -flips));
    CHECK(close(squared, flips.square()));
    CHECK(close(detail::derivative(squared, log_u, false), -2 * flips.square() * stays));

    constexpr double infinity = std::numeric_limits<double>::infinity(),
                     nan = std::numeric_limits<double>::quiet_NaN();
    const auto ends = torch::tensor({-infinity, infinity, nan}, type);
    CHECK(
        detail::logarithmic_flip_loss(ends).allclose(torch::tensor({infinity, 0.0, nan}, type), 0, 0, true));
    CHECK(detail::squared_flip_loss(ends).allclose(torch::tensor({1.0, 0.0, nan}, type), 0, 0, true));
  });
}

TEST_CASE("fused losses can be differentiated again") {
  auto generator = make_generator(9);
  const auto x = torch::randn({1, 5}, generator, torch::kDouble).requires_grad_();
  const auto matrix = (0.5 * torch::randn({5, 3}, generator, torch::kDouble)).requires_grad_();
  const auto y = x.mm(matrix.square());
  auto ours = detail::logarithmic_flip_loss(y) * detail::squared_flip_loss(y);
  auto plain = (-y).exp().log1p() / (1 + y.exp()).square();
  for (int order = 1; order <= 3; ++order) {
    const auto actual = detail::derivatives(ours, {x, matrix}, true),
               expected = detail::derivatives(plain, {x, matrix}, true);
    for (size_t i = 0; i < actual.size(); ++i) CHECK(relative_error(actual[i], expected[i]) < 1e-11);
    ours = actual[0].t() * actual[1];
    plain = expected[0].t() * expected[1];
  }
}

TEST_CASE("threads that share their ranges do each task once") {
  for (const int threads : {3, 2, 1}) {
    at::set_num_threads(threads);
    for (const int64_t count : {0, 1, 7, 100}) {
      std::vector<std::atomic_int> visits(static_cast<size_t>(count));
      detail::in_parallel_sharing(count, 3, 1 << 30, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      CHECK(std::ranges::all_of(visits, [](const auto& times) { return times == 1; }));
    }
  }
}

}  // namespace harmonium::test
