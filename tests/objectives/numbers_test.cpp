#include <torch/optim/sgd.h>

#include "support/models.hpp"

namespace harmonium::test {
namespace {

Loss loss_of(const std::string& objective, Model& model, const Batch& batch, const Options& options = {},
             uint64_t seed = 0) {
  auto generator = make_generator(seed);
  return (*make_objective(objective, model, options))(model, batch, generator);
}

}  // namespace

TEST_CASE("float32 stays right at hidden inputs of 100 and 1000") {
  const auto [name, objective] =
      GENERATE(std::pair("rbm", "pl"), std::pair("rbm", "rm"), std::pair("rbm", "mpf"),
               std::pair("rbm", "ml"), std::pair("grbm", "sm"));
  const double size = GENERATE(100, 1000);
  const bool general = GENERATE(false, true);
  CAPTURE(name, objective, size, general);
  const auto model = small_model(name, {{"hidden", 3}});
  set_values(parameter(*model, "hidden_bias"), torch::tensor({size, -size, 0.0}));
  const auto v = random_visible(*model, 6);
  std::vector<Tensor> results;
  for (const auto type : {torch::kDouble, torch::kFloat}) {
    model->zero_grad();
    model->to(type);
    model->force_general_path(general);
    const auto loss = loss_of(objective, *model, {v.to(type)}).value;
    loss.backward();
    results.push_back(torch::cat({loss.view({1}), parameter(*model, "W").grad().flatten()}));
  }
  // Differences of a free energy of this size carry its rounding.
  CHECK(relative_error(results[1], results[0]) < 5e-7 * size);
}

TEST_CASE("zero parameters give D log 2 for pl and D/4 for rm") {
  const auto model = small_model("rbm", {}, 0);
  const Batch batch{random_visible(*model, 3)};
  CHECK(std::abs(loss_of("pl", *model, batch).value.item<double>() - 5 * std::log(2)) < 1e-14);
  CHECK(std::abs(loss_of("rm", *model, batch).value.item<double>() - 5 / 4.0) < 1e-14);
}

TEST_CASE("gsm and mpf name their overflow") {
  const auto model = small_model("rbm", {}, 300);
  model->to(torch::kFloat);
  const std::string objective = GENERATE("gsm", "mpf");
  CHECK_THROWS_WITH(loss_of(objective, *model, {random_visible(*model, 8)}),
                    ContainsSubstring(objective + " overflows float32"));
}

TEST_CASE("a pairing that makes no sense is refused with those that do") {
  CHECK_THROWS_WITH(make_objective("sm", *small_model("rbm")),
                    ContainsSubstring("is binary") && ContainsSubstring("pl, rm"));
  CHECK_THROWS_WITH(make_objective("pl", *small_model("mpot")),
                    ContainsSubstring("is real") && ContainsSubstring("sm, sml"));
  CHECK_THROWS_WITH(make_objective("ml", *small_model("rbm", {{"columns", 40}, {"hidden", 40}})),
                    ContainsSubstring("25 bits"));
}

TEST_CASE("exact score matching refuses a density that is not smooth") {
  const auto kink = GENERATE(
      +[](const Tensor& v) { return v.abs(); }, +[](const Tensor& v) { return v.relu(); },
      +[](const Tensor& v) { return v * v.to(torch::kLong); },
      +[](const Tensor& v) { return v.clamp(-1, 1); },
      +[](const Tensor& v) { return torch::where(v > 0, v, -v); });
  Custom model({real(1)}, {}, {{"theta", {1}}},
               [&](Custom& m, auto& v, auto&) { return (m["theta"] * kink(v)).sum(1); });
  for (const auto* objective : {"sm", "ssm"})
    CHECK_THROWS_WITH(make_objective(objective, model),
                      ContainsSubstring("not smooth") && ContainsSubstring("dsm"));
  CHECK(check(model, {.objectives = {"dsm", "nce"}}));

  Custom half_line({positive(1)}, {}, {{"theta", {1}}},
                   [](Custom& m, auto& v, auto&) { return (m["theta"].abs() * v).sum(1); });
  CHECK_THROWS_WITH(make_objective("ssm", half_line),
                    ContainsSubstring("is positive") && ContainsSubstring("dsm"));
}

TEST_CASE("a linear energy has no curvature, and an unused parameter no gradient") {
  Custom model({real(3)}, {}, {{"a", {3}}, {"unused", {2}}},
               [](Custom& m, auto& v, auto&) { return v.mv(m["a"]); });
  model.force_general_path(GENERATE(false, true));
  const Batch batch{random_visible(model, 4)};
  CHECK(loss_of("sm", model, batch).terms.at("curvature").item<double>() == 0);
  loss_of(GENERATE("sm", "ssm"), model, batch).value.backward();
  CHECK(relative_error(model["a"].grad(), model["a"]) < 1e-14);
  CHECK((!model["unused"].grad().defined() || !model["unused"].grad().any().item<bool>()));
}

TEST_CASE("the theorem's terms can be weighted separately") {
  const auto model = small_model("mpot");
  const auto [value, terms] =
      loss_of("sm", *model, {random_visible(*model, 4)}, {{"error", 2}, {"variance", 0}, {"curvature", 0.5}});
  CHECK(relative_error(value, 2 * terms.at("error") - 0.5 * terms.at("curvature")) < 1e-14);
}

TEST_CASE("a subset of the flips is unbiased") {
  const auto [name, objective] = GENERATE(std::pair("rbm", "pl"), std::pair("rbm", "rm"),
                                          std::pair("ising", "mpf"), std::pair("potts", "pl"));
  const auto model = small_model(name);
  model->force_general_path(GENERATE(false, true));
  const Batch batch{random_visible(*model, 6)};
  const auto subset = make_objective(objective, *model, {{"flips", 2}});
  auto generator = make_generator(0);
  CHECK(subset->draw(*model, batch, generator).at("units").numel() == 2);
  std::vector<Tensor> losses;
  for (const auto& pair : torch::combinations(torch::arange(5), 2).unbind())
    losses.push_back(subset->evaluate(*model, batch, {{"units", pair}}).value);
  CHECK(relative_error(torch::stack(losses).mean(), loss_of(objective, *model, batch).value) < 1e-12);
}

TEST_CASE("a row of weight 3 counts as three rows") {
  const auto [name, objective] =
      GENERATE(std::pair("rbm", "rm"), std::pair("rbm", "ml"), std::pair("mpot", "sm"));
  const auto model = small_model(name);
  Dataset weighted(random_visible(*model, 3));
  const auto repeated = weighted.select(torch::tensor({0, 0, 0, 2}));
  weighted.weights = torch::tensor({3, 0, 1});
  const auto loss = [&](const Dataset& data) {
    return measure(*model, *make_objective(objective, *model), data).at("loss");
  };
  CHECK(std::abs(loss(weighted) - loss(repeated)) < 1e-12);
}

TEST_CASE("the chains of cd weigh as the rows that they start from") {
  const auto model = small_model("rbm");
  const Batch batch{random_visible(*model, 4), torch::tensor({3.0, 0.0, 0.0, 1.0}, torch::kDouble)};
  const auto objective = make_objective("cd", *model);
  auto generator = make_generator(0);
  objective->start(*model, batch);
  const auto draws = objective->draw(*model, batch, generator);
  const auto gaps = free_energy(*model, batch.values) - free_energy(*model, draws.at("samples"));
  CHECK(relative_error(objective->evaluate(*model, batch, draws).value, (3 * gaps[0] + gaps[3]) / 4) < 1e-12);
}

TEST_CASE("kept chains forget where they began") {
  const auto model = small_model("rbm", {}, 1);
  const auto mean = exact_probabilities(*model).matmul(all_states(model->visible_layer()));
  const Batch unlikely{(mean < 0.5).to(torch::kDouble).unsqueeze(0)};
  const auto objective = make_objective(GENERATE("sml", "fpcd"), *model, {{"chains", 20'000}});
  auto generator = make_generator(0);
  objective->start(*model, unlikely);
  const auto next = [&] { return objective->draw(*model, unlikely, generator).at("samples"); };
  REQUIRE(z_score(next(), mean) > 9);  // One step is not enough.
  for (int step = 0; step < 40; ++step) next();
  CHECK(z_score(next(), mean) < 4.5);
}

TEST_CASE("dsm on positive units matches the density of their logarithms") {
  // v is Gamma with shape 3 and rate 2, so u = log v has the score 3 − 2·exp u.
  Custom model({positive(2)}, {}, {{"unused", {1}}},
               [](Custom&, auto& v, auto&) { return (2 * v - 2 * v.log()).sum(1); });
  const Batch batch{random_visible(model, 5)};
  const auto objective = make_objective("dsm", model, {{"sigma", 0.5}});
  objective->start(model, batch);
  const auto noise = torch::randn({5, 2}, make_generator(0), torch::kDouble);
  const auto residual = 3 - 2 * (batch.values.log() + 0.5 * noise).exp() + noise / 0.5;
  CHECK(relative_error(objective->evaluate(model, batch, {{"noise", noise}}).value,
                       0.5 * residual.square().sum(1).mean()) < 1e-12);
}

TEST_CASE("nce is the cross-entropy of the chance that a row is data, among three times as many of noise") {
  const auto model = small_model("rbm");
  const Batch batch{all_states(model->visible_layer())};  // so that the noise is fair bits
  const auto objective = make_objective("nce", *model, {{"ratio", 3}});
  auto generator = make_generator(0);
  objective->start(*model, batch);
  const auto draws = objective->draw(*model, batch, generator);
  const auto [loss, terms] = objective->evaluate(*model, batch, draws);
  const auto is_data = [&, log_z = terms.at("log_z")](const Tensor& v) {
    const auto density = (-free_energy(*model, v) - log_z).exp();
    return density / (density + 3.0 / 32);
  };
  REQUIRE(draws.at("noise").size(0) == 3 * 32);
  CHECK(relative_error(loss, -is_data(batch.values).log().mean() -
                                 3 * (1 - is_data(draws.at("noise"))).log().mean()) < 1e-10);
}

TEST_CASE("pl for one-hot units is the cross-entropy of each site's exact conditional") {
  const auto model = small_model("potts", {{"columns", 2}, {"states", 3}});
  const auto joint = exact_probabilities(*model).view({3, 3});
  const auto expected = -((joint / joint.sum(0, true)).log() + (joint / joint.sum(1, true)).log()).mean();
  CHECK(relative_error(loss_of("pl", *model, {all_states(model->visible_layer())}).value, expected) < 1e-12);
}

TEST_CASE("an objective fits a user's own loop") {
  const auto model = small_model("grbm");
  const auto objective = make_objective("sm", *model);
  const Batch batch{random_visible(*model, 50)};
  auto generator = make_generator(0);
  torch::optim::SGD optimiser(model->parameters(), 0.01);
  std::vector<double> losses;
  for (int step = 0; step < 10; ++step) {
    optimiser.zero_grad();
    const auto loss = (*objective)(*model, batch, generator).value;
    loss.backward();
    optimiser.step();
    losses.push_back(loss.item<double>());
  }
  CHECK(std::ranges::is_sorted(losses, std::greater()));
  CHECK(losses.back() < losses.front());
}

}  // namespace harmonium::test
