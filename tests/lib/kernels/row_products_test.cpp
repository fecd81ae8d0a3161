#include <ATen/Parallel.h>

#include "structure/rules/sum_of_products.hpp"
#include "support/simd.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// Two whole matrices, one of them transposed, then a row, a column and a single number.
std::vector<Tensor> factors_of_each_shape(int64_t rows, int64_t width, torch::ScalarType type) {
  auto generator = make_generator(11);
  const auto drawn = [&](int64_t height, int64_t columns) {
    return torch::randn({height, columns}, generator, type);
  };
  std::vector all{drawn(rows, width), drawn(width, rows).t(), drawn(1, width), drawn(rows, 1), drawn(1, 1)};
  for (const auto& x : all) x.requires_grad_();
  return all;
}

Tensor summed_by_kernel(const std::vector<Tensor>& x) {
  return detail::sum_of_products({{0.5, {x[0], x[1], x[0], x[2], x[3]}},
                                  {-2, {x[1]}},
                                  {3, {}},
                                  {1, {x[3], x[4], x[3]}},
                                  {0.1, {x[2], x[4]}}},
                                 x[0].size(0), x[0].options());
}

Tensor summed_plainly(const std::vector<Tensor>& x) {
  return (0.5 * x[0].square() * x[1] * x[2] * x[3] - 2 * x[1] + 0.1 * x[2] * x[4]).sum(1) + 3 +
         (x[3].square() * x[4]).squeeze(1);
}

}  // namespace

TEST_CASE("sums of products and their gradients match LibTorch's on every SIMD target") {
  on_every_simd_target([](torch::ScalarType type) {
    for (const auto& [rows, width] : {std::pair{1, 5}, {2, 1}, {23, 37}, {41, 2500}}) {
      const auto x = factors_of_each_shape(rows, width, type);
      const auto with_gradients = [&](const Tensor& sums) {
        auto all = detail::derivatives(sums * torch::linspace(1, 2, sums.size(0), type), x, false);
        all.push_back(sums);
        return all;
      };
      at::set_num_threads(3);
      const auto several = with_gradients(summed_by_kernel(x));
      at::set_num_threads(1);
      const auto actual = with_gradients(summed_by_kernel(x)), expected = with_gradients(summed_plainly(x));
      for (size_t i = 0; i < actual.size(); ++i) {
        CHECK(relative_error(actual[i], expected[i]) < (type == torch::kFloat ? 1e-5 : 1e-13));
        CHECK(actual[i].equal(several[i]));
      }
    }
  });
}

TEST_CASE("sums of products refuse factors that do not broadcast") {
  const auto whole = torch::ones({4, 3});
  for (const auto& other : {torch::ones({4, 2}), torch::ones({2, 3})})
    CHECK_THROWS_AS(detail::sum_of_products({{1, {whole, other}}}, 4, whole.options()), c10::Error);
}

TEST_CASE("sums of products match LibTorch's to the third derivative") {
  const auto x = factors_of_each_shape(4, 3, torch::kDouble);
  auto ours = summed_by_kernel(x).sin(), plain = summed_plainly(x).sin();
  for (int order = 1; order <= 3; ++order) {
    const auto actual = detail::derivatives(ours, x, true), expected = detail::derivatives(plain, x, true);
    for (size_t i = 0; i < x.size(); ++i) CHECK(relative_error(actual[i], expected[i]) < 1e-11);
    ours = std::accumulate(actual.begin() + 1, actual.end(), actual[0]).square();
    plain = std::accumulate(expected.begin() + 1, expected.end(), expected[0]).square();
  }
}

}  // namespace harmonium::test
