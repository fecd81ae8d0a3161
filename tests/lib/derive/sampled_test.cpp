#include <catch2/generators/catch_generators_range.hpp>

#include "support/brute_force.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

struct SampledCase {
  std::string layers;
  std::vector<Units> hidden;
  /// What joins the flat blocks, with a 4 × 4 matrix of parameters.
  std::function<Tensor(const Tensor& h, const Tensor& g, const Tensor& L)> coupling;
};

const std::vector<SampledCase>& sampled_cases() {
  using X = const Tensor&;
  static const std::vector<SampledCase> cases{
      {"'h', then 'g'", {binary(4), spin(4)}, [](X h, X g, X L) { return (h.mm(L) * g).sum(1); }},
      {"'h', then 'g'",
       {one_hot(2, 2), at_most_one(2, 2)},
       [](X h, X g, X L) { return (h.mm(L) * g).sum(1); }},
      {"'h', then 'g'",
       {binary(4), real(1)},
       [](X h, X g, X L) { return (0.5 * g.square() - g * h.mm(0.5 * L.slice(1, 0, 1))).sum(1); }},
      {"1 of 'h', then 1 of 'h', then 1 of 'h', then 1 of 'h'",
       {binary(4)},
       [](X h, X, X L) { return (h.mm(L) * h).sum(1); }},
      {"2 of 'h', then 2 of 'h'", {spin(4)}, [](X h, X, X L) { return (h * h.roll(1, 1) * L[0]).sum(1); }}};
  return cases;
}

/// Only the first block meets v.
std::unique_ptr<Custom> sampled_model(const SampledCase& example, const Units& visible) {
  auto model = std::make_unique<Custom>(
      std::vector{visible}, example.hidden, Custom::Shapes{{"W", {2, 4}}, {"L", {4, 4}}, {"a", {2}}},
      [&example](Custom& m, const Tensor& v, const Hidden& hidden) {
        const auto h = hidden["h"].flatten(1);
        return (0.5 * v.square() - v * m["a"]).sum(1) - (v.mm(m["W"]) * h).sum(1) +
               example.coupling(h, example.hidden.size() > 1 ? hidden["g"].flatten(1) : h, m["L"]);
      });
  model->force_sampled_path();
  return model;
}

Tensor loss_and_gradient(Model& model, const Tensor& loss) {
  std::vector parts{loss.detach().view({1})};
  for (const auto& gradient : detail::derivatives(loss, model.parameters(), false))
    parts.push_back(gradient.flatten());
  return torch::cat(parts);
}

std::shared_ptr<Model> small_dbm(const std::string& sizes, double size = 0.5) {
  auto model = small_model("dbm", {{"columns", 4}, {"hidden", sizes}, {"gain", 1}}, size);
  model->force_sampled_path();
  return model;
}

}  // namespace

TEST_CASE("sampled score matching is unbiased in its loss and its gradient") {
  const auto& example = sampled_cases()[GENERATE(range(size_t{0}, sampled_cases().size()))];
  CAPTURE(example.layers);
  const auto model = sampled_model(example, real(2));
  CHECK(explain(*model).order == example.layers);
  REQUIRE(!is_exact(*model));
  const auto v = random_visible(*model, 3);
  const auto exact = brute_force::derivatives(*model, v, 1e-2);
  const auto expected =
      loss_and_gradient(*model, (0.5 * exact.gradient.square().sum(1) - exact.laplacian).mean());

  const auto objective = make_objective("sm", *model);
  auto generator = make_generator(0);
  std::vector<Tensor> estimates;
  for (int repeat = 0; repeat < 40; ++repeat)
    estimates.push_back(
        loss_and_gradient(*model, (*objective)(*model, {v.repeat({100, 1})}, generator).value));
  const auto all = torch::stack(estimates);
  const auto used = all.any(0).nonzero().squeeze(1);
  CHECK(z_score(all.index_select(1, used), expected.take(used)) < 5);
  // Or else agreement would mean nothing.
  CHECK(relative_error(all.mean(0), expected) < 0.1);
  CHECK(check(*model, {.objectives = {"sm", "cd"}}));
}

TEST_CASE("chains over sampled layers keep the model's distribution") {
  const auto& example = sampled_cases()[GENERATE(0, 1, 3, 4)];
  const SamplerOptions options{.temperatures = GENERATE(1, 3)};
  CAPTURE(example.layers, options.temperatures);
  const auto model = sampled_model(example, binary(2));
  const auto states = all_states(model->visible_layer());
  const auto p = (-brute_force::free_energy(*model, states)).softmax(0).detach();
  auto generator = make_generator(0);
  auto chains = start_chains(*model, 4000, generator);
  for (int call = 0; call < 30; ++call) chains = advance(*model, chains, 1, generator, options);
  CHECK(z_score(chains.v, p.matmul(states)) < 4.5);
}

TEST_CASE("visible units that are coupled too move together with the sampled layers") {
  Custom model({binary(3)}, {binary(2), binary(2)}, {{"W", {3, 2}}, {"L", {2, 2}}, {"J", {3, 3}}},
               [](Custom& m, auto& v, auto& h) {
                 return ((v.mm(m["W"]) + h["g"].mm(m["L"])) * h["h"]).sum(1) + (v.mm(m["J"]) * v).sum(1);
               });
  model.force_sampled_path();
  CHECK(sampler_method(model) == "single-site");
  auto generator = make_generator(0);
  const auto chains =
      advance(model, start_chains(model, 4000, generator), 10, generator, {.temperatures = GENERATE(1, 2)});
  CHECK(z_score(chains.v, exact_probabilities(model).detach().matmul(all_states(model.visible_layer()))) <
        4.5);
}

TEST_CASE("layers are found whatever the order of their declaration") {
  struct Shuffled : Model {
    Tensor W = register_parameter("W", torch::zeros({20, 20}));
    Shuffled() {
      visible("v", binary(20));
      for (const auto* name : {"fourth", "first", "third", "second"}) hidden(name, binary(20));
    }
    Tensor energy(const Tensor& v, const Hidden& h) override {
      return (v.mm(W) * h["first"] + h["first"].mm(W) * h["second"] +
              h["third"].mm(W) * (h["second"] + h["fourth"]))
          .sum(1);
    }
  } shuffled;
  CHECK(explain(shuffled).order == "'first' and 'third', then 'fourth' and 'second'");

  Custom sliced({binary(3)}, {binary(70)}, {{"W", {3, 40}}, {"L", {40, 30}}},
                [](Custom& m, auto& v, auto& h) {
                  const auto low = h["h"].slice(1, 0, 40);
                  return (v.mm(m["W"]) * low).sum(1) + (low.mm(m["L"]) * h["h"].slice(1, 40)).sum(1);
                });
  CHECK(explain(sliced).order == "40 of 'h', then 30 of 'h'");

  Custom dense({binary(3)}, {binary(600)}, {{"L", {600, 600}}},
               [](Custom& m, auto& v, auto& h) { return (h["h"].mm(m["L"]) * h["h"]).sum(1) + v.sum(1); });
  CHECK_THROWS_WITH(explain(dense), ContainsSubstring("more than 512 layers"));
}

TEST_CASE("what a sampled free energy would bias is refused, with the reason") {
  const auto model = small_model("dbm", {{"columns", 4}, {"hidden", "14,14"}});
  CHECK(objective_names(*model) == std::vector<std::string>{"ae", "cae", "cd", "dae", "fpcd", "pcd", "sml"});
  for (const auto* name : {"pl", "rm", "nce", "ml"})
    CHECK_THROWS_WITH(make_objective(name, *model), ContainsSubstring("a sampled F would bias"));
  const auto v = random_visible(*model, 3);
  CHECK_THROWS_WITH(free_energy(*model, v), ContainsSubstring("'h1', then 'h2'"));
  CHECK_THROWS_WITH(hidden_given(*model, v), ContainsSubstring("no closed form"));
  const auto gaussian = sampled_model(sampled_cases()[2], real(2));
  auto generator = make_generator(0);
  CHECK_THROWS_WITH(infer_hidden(*gaussian, random_visible(*gaussian, 2), generator, {"mean-field"}),
                    ContainsSubstring("choose samples"));
}

TEST_CASE("mean field ends at its fixed point") {
  const auto model = small_dbm("3,2");
  const auto v = random_visible(*model, 5);
  const auto means = encode(*model, v), first = means.slice(1, 0, 3), second = means.slice(1, 3);
  const auto of = [&](const char* name) { return parameter(*model, name); };
  CHECK(
      absolute_error(
          first, ((v - 0.5).mm(of("W1")) + (second - 0.5).mm(of("W2").t()) + of("hidden_bias1")).sigmoid()) <
      1e-7);
  CHECK(absolute_error(second, ((first - 0.5).mm(of("W2")) + of("hidden_bias2")).sigmoid()) < 1e-7);
}

TEST_CASE("the likelihood of a deep model is a bound, with the true log Z") {
  const auto model = small_dbm(GENERATE("3,4", "3,2,3"), 2);
  const auto states = all_states(model->visible_layer());
  const auto energies = brute_force::free_energy(*model, states);
  const auto log_z = (-energies).logsumexp(0).item<double>();
  const Dataset data(states.repeat({50, 1}));
  const auto exact = log_likelihood(*model, data), annealed = log_likelihood(*model, data, {"ais", 200, 300});
  CHECK(exact.bound);
  CHECK(std::abs(exact.log_z.value - log_z) < 1e-10);
  CHECK(std::abs(annealed.log_z.value - log_z) < 4.5 * annealed.log_z.error);
  const double gap = -energies.mean().item<double>() - log_z - exact.log_likelihood.value;
  CHECK(gap > 0);
  CHECK(gap < 0.5);
}

TEST_CASE("annealing handles real visible units under layers of bits") {
  const auto model = sampled_model(sampled_cases()[0], real(2));
  const auto axis = torch::arange(-12, 12, 0.5, torch::kDouble);
  const auto log_z =
      (-brute_force::free_energy(*model, torch::cartesian_prod({axis, axis}))).logsumexp(0) + std::log(0.25);
  const auto result = log_likelihood(*model, Dataset(random_visible(*model, 50)), {"ais", 200, 300});
  CHECK(std::abs(result.log_z.value - log_z.item<double>()) < 4.5 * result.log_z.error);
}

TEST_CASE("a deep Boltzmann machine learns by mean field and by samples") {
  const auto teacher = small_dbm("3,2", 2), pupil = small_dbm("4,3", 0.1);
  const auto states = all_states(teacher->visible_layer()), p = exact_probabilities(*teacher).detach();
  Dataset data(states.index_select(0, torch::multinomial(p, 2000, true, make_generator(0))));
  const auto divergence = [&] { return p.dot((p / exact_probabilities(*pupil)).log()).item<double>(); };
  const double before = divergence();
  const Options options{{"inference", GENERATE("mean-field", "samples")}, {"sweeps", 3}};
  train(*pupil, *make_objective(GENERATE("cd", "sml"), *pupil, options), data,
        {.epochs = 15, .learning_rate = 0.03});
  CHECK(divergence() < 0.1 * before);
}

}  // namespace harmonium::test
