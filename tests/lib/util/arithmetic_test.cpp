#include "util/arithmetic.hpp"

#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("squares and quotients match LibTorch's to the third derivative") {
  auto generator = make_generator(8);
  const auto a = torch::randn({1, 4}, generator, torch::kDouble).requires_grad_();
  const auto b = (1 + torch::rand({3, 4}, generator, torch::kDouble)).requires_grad_();
  auto ours = detail::squared(detail::quotient(-0.5, a, b), 0.7, 2);
  auto plain = 0.7 * (-0.5 * a / b).square() + 2;
  for (int order = 1; order <= 3; ++order) {
    const auto actual = detail::derivatives(ours, {a, b}, true),
               expected = detail::derivatives(plain, {a, b}, true);
    for (size_t i = 0; i < actual.size(); ++i) CHECK(relative_error(actual[i], expected[i]) < 1e-12);
    ours = actual[0] * actual[1];
    plain = expected[0] * expected[1];
  }
}

}  // namespace harmonium::test
