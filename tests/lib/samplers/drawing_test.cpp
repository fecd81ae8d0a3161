#include <harmonium/measurements.hpp>

#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// The first unit has narrow modes at −4 and 4, of weights 0.95 and 0.05. The second is standard normal.
struct TwoModes : Custom {
  TwoModes()
      : Custom({real(2)}, {}, {{"unused", {}}}, [](Custom&, const Tensor& v, const Hidden&) {
          const auto x = v.select(1, 0);
          return 0.5 * v.select(1, 1).square() - torch::logaddexp(std::log(0.95) - 2 * (x + 4).square(),
                                                                  std::log(0.05) - 2 * (x - 4).square());
        }) {}
};

/// Four standard errors of the share of the light mode, in this many independent draws.
double noise_of_share(double draws) { return 4 * std::sqrt(0.95 * 0.05 / draws); }

double share_of_positive(const Tensor& x) { return (x > 0).to(torch::kDouble).mean().item<double>(); }

/// Each hidden unit makes a mode of its own pattern, from which no Gibbs chain ever escapes.
std::shared_ptr<Model> with_deep_modes() {
  const auto model = small_model("rbm", {{"columns", 120}, {"hidden", 3}});
  const auto weights = 3 * torch::randn({120, 3}, make_generator(0), torch::kDouble).sign();
  set_values(parameter(*model, "W"), weights);
  set_values(parameter(*model, "visible_bias"), -0.5 * weights.sum(1));
  set_values(parameter(*model, "hidden_bias"), -0.5 * weights.sum(0) + torch::tensor({1.0, -0.5, 0.0}));
  return model;
}

}  // namespace

TEST_CASE("conditioning gives two modes their own weights") {
  TwoModes model;
  auto generator = make_generator(0);
  const auto answer = condition_on(model, torch::tensor({{std::nan(""), 0.3}}, torch::kDouble), generator);
  CHECK(answer.mixed.item<bool>());
  CHECK(answer.r_hat.item<double>() < 1.12);
  CHECK(std::abs(answer.mean[0][0].item<double>() + 3.6) <
        8 * noise_of_share(answer.effective_sample_size.item<double>()));
  CHECK(answer.effective_sample_size.item<double>() > 100);
}

TEST_CASE("few steps do not switch tempering off, and plain chains say that they have not mixed") {
  TwoModes model;
  const auto samples = draw_samples(model, {.count = 1000, .steps = 50});
  CHECK(samples.mixed);
  CHECK(samples.steps >= 50);
  CHECK(samples.effective_sample_size > 500);
  CHECK(std::abs(share_of_positive(samples.v.select(1, 0)) - 0.05) < noise_of_share(500));

  const auto plain = draw_samples(model, {.count = 1000, .steps = 50, .temper = false});
  CHECK(!plain.mixed);
  CHECK(plain.steps == 50);
}

TEST_CASE("samples of an RBM whose chains never leave their modes follow its exact distribution") {
  const auto model = with_deep_modes();
  const torch::NoGradGuard no_gradients;
  const auto h = all_states(model->hidden_layer());
  const auto fields = h.mm(parameter(*model, "W").t()) + parameter(*model, "visible_bias");
  const auto p = (torch::softplus(fields).sum(1) + h.mv(parameter(*model, "hidden_bias"))).softmax(0);
  const auto means = p.matmul(fields.sigmoid());
  const auto samples = draw_samples(*model, {.count = 500, .steps = 50});
  REQUIRE(samples.effective_sample_size > 250);
  CHECK(((samples.v.mean(0) - means).abs() < 4.5 * (means * (1 - means) * (1.0 / 250 + 1.0 / 500)).sqrt())
            .all()
            .item<bool>());
}

TEST_CASE("a model with context is not sampled without it") {
  const auto model = small_model("conditional-rbm", {{"columns", 4}, {"context", 2}});
  CHECK_THROWS_WITH(draw_samples(*model, {}), ContainsSubstring("needs its context"));
  const auto given = torch::tensor({{0.0, 0.0, 1.5, -2.0}}, torch::kDouble);
  const auto samples = draw_samples(*model, {.count = 5, .steps = 50, .start = given});
  CHECK(samples.v.slice(1, 2).equal(given.slice(1, 2).expand({5, 2})));
}

TEST_CASE("an energy that cannot be normalised has no likelihood and no samples") {
  Custom model({real(2)}, {binary(2)}, {{"W", {2, 2}}},
               [](Custom& m, auto& v, auto& h) { return -(v.mm(m["W"]) * h["h"]).sum(1); });
  CHECK_THROWS_WITH(log_likelihood(model, random_visible(model, 50)), ContainsSubstring("no likelihood"));
  CHECK_THROWS_WITH(draw_samples(model, {}), ContainsSubstring("no samples"));
}

}  // namespace harmonium::test
