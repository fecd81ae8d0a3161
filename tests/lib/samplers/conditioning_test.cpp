#include "support/brute_force.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Of each row that has NaN in its free units, from the table of all states.
Tensor enumerated_means(Model& model, const Tensor& rows) {
  const auto states = all_states(model.visible_layer());
  const auto agrees = ((rows.unsqueeze(1) == states) | rows.isnan().unsqueeze(1)).all(2);
  const auto p = agrees * exact_probabilities(model);
  return p.mm(states) / p.sum(1, true);
}

void require_draws_follow(const Conditioned& answer, const Tensor& rows, const Tensor& means) {
  for (int64_t row = 0; row < rows.size(0); ++row) {
    const auto draws = answer.draws.select(1, row), free = rows[row].isnan(),
               columns = free.nonzero().squeeze(1);
    CHECK(((draws == rows[row]) | free).all().item<bool>());
    CHECK(z_score(draws.index_select(1, columns), means[row].index_select(0, columns)) < 4.5);
  }
}

}  // namespace

TEST_CASE("every sampler holds each row's own units, and draws the others as enumeration says") {
  const bool coupled = GENERATE(false, true);
  Custom model({binary(2), one_hot(1, 3), spin(1)}, {binary(2)}, {{"W", {6, 2}}, {"J", {6, 6}}},
               [&](Custom& m, auto& v, auto& h) {
                 const auto energy = -(2 * v.mm(m["W"]) * h["h"]).sum(1);
                 return coupled ? energy + (v.mm(m["J"]) * v).sum(1) : energy;
               });
  const double n = NAN;
  const auto rows =
      torch::tensor({{1.0, n, n, n, n, -1.0}, {n, n, 0.0, 1.0, 0.0, n}, {n, n, n, n, n, n}}, torch::kDouble);
  const auto means = enumerated_means(model, rows);
  const auto sampler =
      GENERATE_COPY(SamplerOptions{}, SamplerOptions{.method = coupled ? "single-site" : "gibbs"},
                    SamplerOptions{.method = "single-site", .temperatures = 3});
  CAPTURE(coupled, sampler.method, sampler.temperatures);
  auto generator = make_generator(0);
  const auto answer =
      condition_on(model, rows, generator, {.draws = 2000, .steps = 25, .chains = 2000, .sampler = sampler});
  CHECK(answer.exact.all().item<bool>() == (sampler.method == "auto"));
  CHECK(absolute_error(answer.mean, means) < (sampler.method == "auto" ? 1e-10 : 4.5 / std::sqrt(2000)));
  require_draws_follow(answer, rows, means);
}

TEST_CASE("a Gaussian model is conditioned exactly, and by HMC with held units") {
  const auto model = small_model("factor-analysis", {{"columns", 4}});
  const auto w = parameter(*model, "W").detach(), mean = parameter(*model, "visible_bias").detach();
  const auto covariance = w.mm(w.t()) + (2 * parameter(*model, "log_sigma").detach()).exp().diag();
  const auto rows = torch::tensor({{std::nan(""), std::nan(""), 1.5, -1.0}}, torch::kDouble);
  auto expected = rows.clone();
  expected[0].slice(0, 0, 2) =
      mean.slice(0, 0, 2) + covariance.slice(0, 0, 2).slice(1, 2).mv(torch::linalg_solve(
                                covariance.slice(0, 2).slice(1, 2), (rows[0] - mean).slice(0, 2)));
  const std::string method = GENERATE("auto", "hmc", "gibbs");
  auto generator = make_generator(0);
  const auto answer = condition_on(
      *model, rows, generator,
      {.draws = 1000, .steps = 60, .chains = 1000, .sampler = {.method = method, .leapfrog_steps = 8}});
  CHECK(answer.exact.item<bool>() == (method == "auto"));
  if (method == "auto") CHECK(absolute_error(answer.mean, expected) < 1e-10);
  require_draws_follow(answer, rows, expected);
}

TEST_CASE("the mixed sampler agrees with quadrature where nothing factorises") {
  Custom model({real(1), binary(2)}, {}, {{"J", {3, 3}}}, [](Custom& m, auto& v, auto&) {
    return (v.mm(m["J"]) * v).sum(1) + 0.25 * v.select(1, 0).pow(4);
  });
  CHECK(sampler_method(model) == "mixed");
  const auto grid =
      torch::cartesian_prod({torch::linspace(-6, 6, 121, torch::kDouble), torch::arange(2, torch::kDouble),
                             torch::ones({1}, torch::kDouble)});
  const auto expected = (-brute_force::free_energy(model, grid)).softmax(0).detach().unsqueeze(0).mm(grid);
  const auto rows = torch::tensor({{std::nan(""), std::nan(""), 1.0}}, torch::kDouble);
  auto generator = make_generator(0);
  require_draws_follow(
      condition_on(model, rows, generator,
                   {.draws = 2000, .steps = 60, .chains = 2000, .sampler = {.leapfrog_steps = 8}}),
      rows, expected);
}

TEST_CASE("training with holes reaches the maximum of the observed cells' likelihood") {
  Custom model({binary(3)}, {}, {{"J", {3, 3}}},
               [](Custom& m, auto& v, auto&) { return -(v.mm(m["J"].triu()) * v).sum(1); });
  set_values(model["J"], torch::tensor({{-1.0, 2.5, -1.0}, {0.0, -1.5, 1.5}, {0.0, 0.0, 0.0}}));
  const auto states = all_states(model.visible_layer()), planted = exact_probabilities(model);
  constexpr int64_t count = 4000;
  auto generator = make_generator(0);
  const auto rows = states.index_select(0, planted.multinomial(count, true, generator));
  // Whether a cell is missing depends on the first, so whole rows alone, or means, would mislead.
  auto holes = torch::rand({count, 3}, generator, torch::kDouble) < 0.1 + 0.5 * rows.slice(1, 0, 1);
  holes.select(1, 0).fill_(false);
  const auto data = rows.masked_fill(holes, NAN);

  const auto agrees = ((data.unsqueeze(1) == states) | holes.unsqueeze(1)).all(2);
  const auto log_likelihood_of = [&](const Tensor& p) {
    return (agrees * p).sum(1).log().sum().item<double>();
  };
  const auto* name = GENERATE("pl", "ml", "sml");
  CAPTURE(name);
  set_all(model["J"], 0);
  train(model, *make_objective(name, model), data,
        {.epochs = 50, .batch = 200, .learning_rate = 0.05, .schedule = "linear"});
  const auto fitted = exact_probabilities(model);
  // Twice the gain over the truth is χ² with 6 degrees of freedom at the maximum, so it cannot be far below
  // 0.
  CHECK(log_likelihood_of(fitted) > log_likelihood_of(planted) - 1);
  // A cell of the table rests on at least a sixth of the rows.
  CHECK(((fitted - planted).abs() < 4.5 * (6 * planted / count).sqrt()).all().item<bool>());
}

}  // namespace harmonium::test
