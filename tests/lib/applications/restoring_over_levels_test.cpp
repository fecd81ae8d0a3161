#include "harmonium/restoration.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Independent pixels of mean 2 and deviation 0.4, under noise of any level.
struct WhitePixels : Model {
  Tensor centre = register_parameter("centre", torch::full({1}, 2.0));

  explicit WhitePixels(const Options& o) {
    visible("v", real(o.columns()));
    noise_levels({0.02, 4});
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return (0.5 * (v - centre).square() / (0.16 + level_of(v).square())).sum(1);
  }
};

/// In a picture's own units, they have mean 100 and deviation 20.
SavedModel white_prior_over_levels() {
  const Options options{{"shape", "8,8"}};
  const auto model = std::make_shared<WhitePixels>(options);
  make_objective("dsm", *model)->start(*model, {torch::randn({4, 64})});
  return {"white-pixels", options, model, Preprocessing({{"divide", {{"by", 50}}}}, {8, 8})};
}

}  // namespace

TEST_CASE("a prior over levels gives the posterior's mean, and draws with its variance") {
  const auto saved = white_prior_over_levels();
  const double noise = GENERATE(8.0, 40.0), share = 400 / (400 + noise * noise);
  const auto noisy = 100 + std::hypot(20, noise) * torch::randn({1, 1, 24, 40}, make_generator(0));
  const auto mean = 100 + share * (noisy - 100);
  CHECK(absolute_error(restore(saved, noisy, {}, {.noise = noise}), mean) < 0.01);

  // The bounds are four standard errors of 960 and 480 pixels. The finite steps lose up to 3% more.
  const auto drawn = restore(saved, noisy, {}, {.noise = noise, .steps = 150, .draw = true});
  CHECK(std::abs((drawn - mean).std().item<double>() / (noise * std::sqrt(share)) - 1) < 0.12);
  const auto missing = torch::arange(40) < 20;
  const auto filled = restore(saved, noisy, missing, {.steps = 150, .draw = true});
  CHECK(filled.slice(3, 20).equal(noisy.slice(3, 20)));
  CHECK(std::abs(filled.slice(3, 0, 20).std().item<double>() / 20 - 1) < 0.16);
  CHECK(absolute_error(restore(saved, noisy, missing, {}).slice(3, 0, 20),
                       torch::full({1, 1, 24, 20}, 100.0)) < 0.5);
}

TEST_CASE("the noise in a picture is estimated") {
  const double noise = GENERATE(3.0, 25.0);
  const auto x = torch::arange(150.0);
  const auto picture = 100 * (0.1 * x.unsqueeze(1) + 0.0005 * x * x).sin() + 50 * (x > 70);
  const auto noisy = picture + noise * torch::randn({1, 150, 150}, make_generator(0));
  CHECK(std::abs(estimate_noise(noisy) / noise - 1) < 0.05);
  CHECK_THROWS_WITH(estimate_noise(torch::ones({1, 5, 5})), ContainsSubstring("--noise"));
}

}  // namespace harmonium::test
