#include <ATen/Parallel.h>

#include "families/flip_sums.hpp"
#include "support/simd.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

std::vector<Tensor> value_and_gradients(const std::function<Tensor(const Tensor&, const Tensor&)>& sums,
                                        const Tensor& u, const Tensor& W, const Tensor& upstream) {
  const std::vector inputs{u.clone().requires_grad_(), W.clone().requires_grad_()};
  const auto value = sums(inputs[0], inputs[1]);
  auto results = detail::derivatives(value * upstream, inputs, false);
  results.push_back(value.detach());
  return results;
}

}  // namespace

TEST_CASE("the flip kernel matches the plain formula on every SIMD target") {
  const auto [rows, visible, hidden] =
      GENERATE(std::tuple(1, 1, 1), std::tuple(3, 5, 7), std::tuple(120, 9, 67), std::tuple(4, 6, 513));
  const auto [input_size, weight_size] =
      GENERATE(std::pair(1.0, 0.1), std::pair(100.0, 4.0), std::pair(1000.0, 10.0), std::pair(100.0, 6.0),
               std::pair(30.0, 500.0));
  auto generator = make_generator(1);
  const auto u = input_size * torch::randn({rows, hidden}, generator);
  const auto W = weight_size * torch::randn({visible, hidden}, generator);
  const auto signs = torch::randn({rows, visible}, generator).sign();
  const auto upstream = torch::randn({rows, visible}, generator);
  const auto plain = [&](const Tensor& x, const Tensor& slopes) {
    return (torch::log_sigmoid(-x.unsqueeze(1)) -
            torch::log_sigmoid(-x.unsqueeze(1) - signs.unsqueeze(2) * slopes))
        .sum(2);
  };
  const auto expected = value_and_gradients(plain, u.to(torch::kDouble), W.to(torch::kDouble), upstream);

  on_every_simd_target([&](torch::ScalarType type) {
    CAPTURE(rows, visible, hidden, input_size, weight_size);
    const auto kernel = [&](const Tensor& x, const Tensor& slopes) {
      return detail::softplus_flip_sums(x, slopes, signs.to(type));
    };
    const auto actual = value_and_gradients(kernel, u.to(type), W.to(type), upstream);
    for (size_t i = 0; i < actual.size(); ++i) {
      CHECK(absolute_error(actual[i], expected[i]) <
            (type == torch::kFloat ? 1e-5 : 1e-11) * (1 + expected[i].abs().max().item<double>()));
    }
  });
}

TEST_CASE("the flip kernel supplies the gradient of a projection that autograd did not see") {
  const auto [rows, visible, hidden] = GENERATE(std::tuple(1, 1, 1), std::tuple(120, 9, 67));
  const double low = GENERATE(0.0, -0.5), weight_size = GENERATE(0.3, 30.0);
  auto generator = make_generator(3);
  const auto offset = torch::randn({1, hidden}, generator, torch::kDouble);
  const auto W = weight_size * torch::randn({visible, hidden}, generator, torch::kDouble);
  const auto signs = torch::randn({rows, visible}, generator, torch::kDouble).sign();
  const auto upstream = torch::randn({rows, visible}, generator);
  const auto x = low + (1 - signs) / 2;
  const auto plain = [&](const Tensor& b, const Tensor& slopes) {
    const auto u = (b + x.mm(slopes)).unsqueeze(1);
    return (torch::log_sigmoid(-u) - torch::log_sigmoid(-u - signs.unsqueeze(2) * slopes)).sum(2);
  };
  const auto expected = value_and_gradients(plain, offset, W, upstream);

  on_every_simd_target([&](torch::ScalarType type) {
    CAPTURE(rows, low, weight_size);
    const auto kernel = [&](const Tensor& b, const Tensor& slopes) {
      return detail::softplus_flip_sums(b + x.to(type).mm(slopes.detach()), slopes, signs.to(type), low);
    };
    const auto actual = value_and_gradients(kernel, offset.to(type), W.to(type), upstream);
    for (size_t i = 0; i < actual.size(); ++i) {
      CHECK(absolute_error(actual[i], expected[i]) <
            (type == torch::kFloat ? 2e-5 : 1e-11) * (1 + expected[i].abs().max().item<double>()));
    }
  });
}

TEST_CASE("the flip kernel gives the same bits on any number of threads") {
  auto generator = make_generator(2);
  const auto u = torch::randn({50, 300}, generator);
  const auto W = torch::randn({90, 300}, generator);
  const auto signs = torch::randn({50, 90}, generator).sign();
  const auto on_threads = [&](int threads) {
    at::set_num_threads(threads);
    return value_and_gradients(
        [&](const Tensor& x, const Tensor& slopes) { return detail::softplus_flip_sums(x, slopes, signs); },
        u, W, signs);
  };
  const auto several = on_threads(3);
  const auto one = on_threads(1);
  for (size_t i = 0; i < one.size(); ++i) CHECK(one[i].equal(several[i]));
}

}  // namespace harmonium::test
