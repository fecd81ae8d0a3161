#include "kernels/bernoulli.hpp"

#include <ATen/Parallel.h>

#include "families/registry.hpp"
#include "support/simd.hpp"

namespace harmonium::test {
namespace {

Tensor draw(const Tensor& log_odds, Generator generator) {
  return detail::families_on("binary").front()->conditional({log_odds}, 1)->sample(generator);
}

}  // namespace

TEST_CASE("the counter-based generator gives Threefry's published answer on every SIMD target") {
  on_every_simd_target([](torch::ScalarType /*type*/) {
    std::array<uint32_t, kernels::draws_per_task> words{};
    kernels::random_words(0, 0, words.data());
    // Random123's known answer for threefry2x32 with 20 rounds, at a zero key and counter.
    CHECK(words[0] == 0x6B200159U);
    CHECK(words[kernels::draws_per_task / 2] == 0x99BA4EFEU);
  });
}

TEST_CASE("drawn bits have the right rates and are uncorrelated on every SIMD target") {
  constexpr int64_t rows = 40'001;
  const auto log_odds = torch::tensor({-1e4, -5.0, -1.0, 0.0, 0.0, 3.0, 1e4}, torch::kDouble);
  const auto p = log_odds.sigmoid();
  on_every_simd_target([&](torch::ScalarType type) {
    auto generator = make_generator(5);
    const auto bits = draw(log_odds.to(type).expand({rows, -1}), generator).to(torch::kDouble);
    CHECK(((bits.mean(0) - p).abs() <= 4.5 * (p * (1 - p) / rows).sqrt()).all().item<bool>());

    // Neighbours, the two words of one counter, the same place in the next task, and the next call.
    const auto signs = 2 * draw(torch::zeros({1, rows}, type), generator)[0] - 1;
    const auto later = 2 * draw(torch::zeros({1, rows}, type), generator)[0] - 1;
    for (const auto& other : {signs.roll(1), signs.roll(256), signs.roll(512), later})
      CHECK(std::abs((signs * other).mean().item<double>()) < 4.5 / std::sqrt(rows));
  });
}

TEST_CASE("drawn bits do not depend on the number of threads") {
  const auto log_odds = torch::randn({301, 333}, make_generator(6));
  at::set_num_threads(3);
  const auto several = draw(log_odds, make_generator(7));
  at::set_num_threads(1);
  CHECK(several.equal(draw(log_odds, make_generator(7))));
}

}  // namespace harmonium::test
