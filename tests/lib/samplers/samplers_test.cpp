#include "samplers/steps.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// The last states of independent chains, so that standard errors are plain.
Tensor draw(Model& model, int64_t steps, SamplerOptions options, const Tensor& start = {}) {
  auto generator = make_generator(0);
  auto chains = advance(model, start.defined() ? Chains{start} : start_chains(model, 4000, generator), steps,
                        generator, options);
  options.adapt = false;
  return advance(model, chains, steps, generator, options).v;
}

Tensor first_and_second_moments(const Tensor& v) {
  return torch::cat({v, (v.unsqueeze(1) * v.unsqueeze(2)).flatten(1)}, 1);
}

constexpr double z_limit = 4.5;  // for some dozens of columns, exceeded by chance once in several thousand

}  // namespace

TEST_CASE("the discrete samplers match enumeration") {
  const auto [name, method] = GENERATE(std::pair("rbm", "gibbs"), std::pair("rbm", "single-site"),
                                       std::pair("ising", "auto"), std::pair("potts", "auto"));
  const int64_t temperatures = GENERATE(1, 3);
  const bool general = GENERATE(false, true);
  CAPTURE(name, method, temperatures, general);
  const auto model = small_model(name, {{"columns", 3}});
  model->force_general_path(general);
  const auto samples = draw(*model, 8, {.method = method, .temperatures = temperatures});
  const auto counts =
      (samples.unsqueeze(1) == all_states(model->visible_layer())).all(2).to(torch::kDouble).mean(0);
  const auto p = exact_probabilities(*model);
  CHECK(((counts - p).abs() / (p * (1 - p) / samples.size(0)).sqrt()).max().item<double>() < z_limit);
}

TEST_CASE("the sweep of a pairwise model matches enumeration with held units, a field and a temperature") {
  const auto model = small_model(GENERATE("ising", "potts"), {{"columns", 3}});
  const detail::ForcedThresholds forced(std::vector(GENERATE(0, 1), detail::Threshold::use_kernels));
  const torch::NoGradGuard no_gradients;
  auto generator = make_generator(0);
  const auto states = all_states(model->visible_layer()), start = states[1].repeat({4000, 1});
  const auto field = torch::randn({states.size(1)}, generator, torch::kDouble);
  const auto held = torch::arange(states.size(1)) < states.size(1) / 3;
  Chains chains{.v = start, .held = held.expand_as(start)};
  detail::Derivation derivation(*model);
  for (int sweep = 0; sweep < 12; ++sweep)
    detail::single_site_step(derivation, chains,
                             {torch::full({1, 1}, 0.7, torch::kDouble), field.expand_as(start)}, generator);
  const auto possible = states.index({((states == states[1]) | ~held).all(1)});
  const auto p = (possible.mv(field) - 0.7 * model->energy(possible, {})).softmax(0);
  CHECK(z_score((chains.v.unsqueeze(1) == possible).all(2).to(torch::kDouble), p) < z_limit);
}

TEST_CASE("the continuous samplers match quadrature in two dimensions") {
  const auto [name, method] =
      GENERATE(std::pair("grbm", "gibbs"), std::pair("grbm", "hmc"), std::pair("mpot", "auto"),
               std::pair("mpot", "mala"), std::pair("mlp", "hmc"));
  const int64_t temperatures = GENERATE(1, 2);
  CAPTURE(name, method, temperatures);
  const auto model = small_model(name, {{"columns", 2}});
  const auto axis = torch::linspace(-15, 15, 301, torch::kDouble);
  const auto grid = torch::cartesian_prod({axis, axis});
  const auto expected = (-free_energy(*model, grid)).softmax(0).matmul(first_and_second_moments(grid));
  const auto samples = draw(
      *model, 50, {.method = method, .leapfrog_steps = 4, .temperatures = temperatures, .least_beta = 0.4});
  CHECK(z_score(first_and_second_moments(samples), expected) < z_limit);
}

TEST_CASE("HMC keeps positive units positive, and matches a Gamma distribution") {
  Custom model({positive(1)}, {}, {{"rate", {1}}},
               [](Custom& m, auto& v, auto&) { return (m["rate"] * v - 2 * v.log()).sum(1); });
  set_all(model["rate"], 2);
  const auto samples = draw(model, 50, {.method = "hmc", .leapfrog_steps = 5});
  CHECK(z_score(first_and_second_moments(samples), torch::tensor({1.5, 3.0})) < z_limit);
}

TEST_CASE("HMC adapts its step to the target's scale") {
  const double precision = GENERATE(1e-2, 1e4);
  Custom model({real(4)}, {}, {{"p", {}}},
               [](Custom& m, auto& v, auto&) { return 0.5 * m["p"] * v.square().sum(1); });
  set_all(model["p"], precision);
  auto generator = make_generator(0);
  const auto chains = advance(model, {torch::zeros({500, 4}, torch::kDouble)}, 200, generator,
                              {.method = "hmc", .leapfrog_steps = 5});
  CHECK(std::abs(chains.acceptance.item<double>() - 0.8) < z_limit * 0.5 / std::sqrt(500));
}

TEST_CASE("parallel tempering crosses between modes that Gibbs sampling cannot") {
  const auto model = small_model("grbm", {{"columns", 1}, {"hidden", 1}}, 0);
  set_all(parameter(*model, "W"), 15);  // Modes of equal weight at 0 and 15.
  set_all(parameter(*model, "hidden_bias"), -112.5);
  const auto start = torch::zeros({400, 1}, torch::kDouble);
  CHECK(!(draw(*model, 200, {}, start) > 7.5).any().item<bool>());
  CHECK(z_score((draw(*model, 400, {.temperatures = 6, .least_beta = 0.01}, start) > 7.5).to(torch::kDouble),
                torch::tensor(0.5)) < z_limit);
}

TEST_CASE("a sampler that does not suit is refused with those that do") {
  CHECK_THROWS_WITH(sampler_method(*small_model("mpot"), {.method = "gibbs"}),
                    ContainsSubstring("hmc, mala"));
}

}  // namespace harmonium::test
