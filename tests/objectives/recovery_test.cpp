#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// The deterministic objectives are solved by L-BFGS, and the others by averaged steps on weighted states.
void fit(Model& model, const std::string& name, const Dataset& data, const Options& options = {}) {
  const auto objective = make_objective(name, model, options);
  const bool exact = objective->traits().sum_over_rows;
  train(model, *objective, data,
        {.epochs = exact ? 0 : 400,
         .batch = data.rows(),
         .learning_rate = 0.03,
         .initialise = false,
         .lbfgs_iterations = exact ? 25 : 0});
}

/// E = ½‖Lv‖² − a′v.
Custom gaussian(int64_t d) {
  Custom model({real(d)}, {}, {{"L", {d, d}}, {"a", {d}}},
               [](Custom& m, auto& v, auto&) { return 0.5 * v.mm(m["L"]).square().sum(1) - v.mv(m["a"]); });
  set_values(model["L"], 1.3 * torch::eye(d));
  return model;
}

}  // namespace

// The divergence of an efficient estimate of k parameters from n rows is χ²ₖ/2n. The bounds are that at five
// standard deviations, times 3 for the estimators' lower efficiency.
TEST_CASE("consistent estimators recover an Ising model from exact samples") {
  const std::string name = GENERATE("ml", "pl", "rm", "gsm", "mpf", "nce", "cd", "sml", "fpcd");
  CAPTURE(name);
  const auto truth = small_model("ising", {{"columns", 3}}, 0.3);
  const auto states = all_states(truth->visible_layer());
  const auto p = exact_probabilities(*truth);
  std::vector<double> divergences;
  for (const int64_t n : {150, 15'000}) {
    const auto drawn = torch::multinomial(p, n, true, make_generator(n));
    Dataset data(name == "nce" ? states.index_select(0, drawn) : states);
    if (name != "nce") data.weights = torch::bincount(drawn, {}, 8);
    if (name == "cd") data = data.select(torch::arange(8).repeat(60));
    const auto model = small_model("ising", {{"columns", 3}}, 0);
    fit(*model, name, data, name == "sml" || name == "fpcd" ? Options{{"chains", 500}} : Options{});
    divergences.push_back((p * (p / exact_probabilities(*model)).log()).sum().item<double>());
    CHECK(divergences.back() < 3 * (6 + 5 * std::sqrt(12)) / (2 * static_cast<double>(n)));
  }
  CHECK(divergences[1] < divergences[0]);
}

TEST_CASE("consistent estimators recover a latent model from exact samples") {
  const auto [model_name, name] =
      GENERATE(std::pair("rbm", "ml"), std::pair("rbm", "pl"), std::pair("rbm", "rm"),
               std::pair("grbm", "sm"), std::pair("grbm", "ml"));
  CAPTURE(model_name, name);
  const Options sizes{{"columns", 3}, {"hidden", 1}};
  const auto truth = small_model(model_name, sizes, 0.7);
  const auto log_p = [](Model& model, const Tensor& v) {
    return (-free_energy(model, v) - log_partition(model)).detach();
  };
  // With one hidden unit, p(h = 1) is the ratio of p(v|h) to p(h|v) at any v.
  const auto draw = [&](int64_t n) {
    auto generator = make_generator(n);
    const auto origin = torch::zeros({1, 3}, torch::kDouble);
    const auto both = visible_given(*truth, torch::tensor({0.0, 1.0}, torch::kDouble).unsqueeze(1));
    const auto log_odds = encode(*truth, origin).logit() + both["v"].log_normaliser().sum(1).diff();
    return visible_given(*truth,
                         torch::rand({n, 1}, generator, torch::kDouble).lt_(log_odds.detach().sigmoid()))
        .sample(generator);
  };
  const auto held_out = draw(200'000);
  std::vector<double> errors;
  for (const int64_t n : {100, 10'000}) {
    const auto model = small_model(model_name, sizes, 0.4);
    fit(*model, name, draw(n));
    errors.push_back(0.5 *
                     (log_p(*truth, held_out) - log_p(*model, held_out)).square().mean().item<double>());
  }
  CHECK(errors[1] < errors[0]);
  CHECK(errors[1] < 3 * (10 + 5 * std::sqrt(20)) / 20'000);
}

TEST_CASE("consistent estimators recover a Gaussian from exact samples") {
  const std::string name = GENERATE("sm", "ssm", "nce");
  CAPTURE(name);
  const auto root = torch::tensor({{1.0, 0.6}, {0.0, 0.7}}, torch::kDouble);
  const auto precision = root.t().mm(root).inverse();
  std::vector<double> errors;
  for (const int64_t n : {100, 10'000}) {
    auto model = gaussian(2);
    fit(model, name, torch::randn({n, 2}, make_generator(n), torch::kDouble).mm(root));
    errors.push_back(relative_error(model["L"].mm(model["L"].t()), precision));
    CHECK(errors.back() < 5 * std::sqrt(3 * 2 / static_cast<double>(n)));
  }
  CHECK(errors[1] < errors[0]);
}

TEST_CASE("on standard normal data the precision is 1, and 1/(1 + sigma^2) for dsm") {
  const std::string name = GENERATE("sm", "ssm", "nce", "dsm");
  CAPTURE(name);
  constexpr int64_t n = 20'000;
  auto model = gaussian(1);
  fit(model, name, torch::randn({n, 1}, make_generator(3), torch::kDouble),
      name == "dsm" ? Options{{"sigma", 0.5}} : Options{});
  CHECK(std::abs(model["L"].square().item<double>() - (name == "dsm" ? 0.8 : 1)) <
        5 * std::sqrt(3 * 2.0 / n));
}

TEST_CASE("nce recovers a density on the positive half-line") {
  constexpr int64_t n = 20'000;
  Custom model({positive(1)}, {}, {{"log_rate", {1}}},
               [](Custom& m, auto& v, auto&) { return (m["log_rate"].exp() * v).sum(1); });
  fit(model, "nce", torch::empty({n, 1}, torch::kDouble).exponential_(2, make_generator(0)));
  CHECK(std::abs(model["log_rate"].item<double>() - std::log(2)) < 5 * std::sqrt(3.0 / n));
}

// The bounds are 4.5 standard errors of moments that are measured directly, doubled since sm is less
// efficient.
TEST_CASE("sm recovers a planted factor analyser") {
  constexpr int64_t rows = 2000;
  auto generator = make_generator(0);
  const auto normal = [&](int64_t columns) {
    return torch::randn({rows, columns}, generator, torch::kDouble);
  };
  const auto W = torch::tensor({{1.0, 0.0}, {0.8, 0.5}, {-0.6, 0.7}, {0.0, 1.0}, {0.7, -0.7}, {0.5, 0.6}},
                               torch::kDouble);
  const auto sigma = torch::linspace(0.5, 0.8, 6, torch::kDouble);
  const auto factors = normal(2);
  const auto data = 1 + factors.mm(W.t()) + sigma * normal(6);
  torch::manual_seed(0);
  const auto model = make_model("factor-analysis", {{"columns", 6}, {"hidden", 2}});
  model->to(torch::kDouble);
  train(*model, *make_objective("sm", *model), data, {.epochs = 0, .lbfgs_iterations = 25});
  const auto found = parameter(*model, "W");
  const double bound = 9 * std::sqrt(2.0 / rows);
  CHECK(absolute_error(found.mm(found.t()), W.mm(W.t())) < bound);  // The factors may turn.
  CHECK(absolute_error((2 * parameter(*model, "log_sigma")).exp(), sigma.square()) < bound / 2);
  CHECK(absolute_error(parameter(*model, "visible_bias"), torch::ones_like(sigma)) < bound);
}

TEST_CASE("sm recovers a planted mixture") {
  constexpr int64_t rows = 9000;
  auto generator = make_generator(0);
  const auto means = torch::tensor({{-1.5, 0.0}, {1.5, 1.0}}, torch::kDouble),
             sigma = torch::tensor({{1.0, 0.6}, {0.8, 1.2}}, torch::kDouble);
  const auto second = (torch::rand({rows}, generator) < 1.0 / 3).to(torch::kLong);
  const auto data = means.index_select(0, second) +
                    sigma.index_select(0, second) * torch::randn({rows, 2}, generator, torch::kDouble);
  const auto model = make_model("mixture", {{"columns", 2}, {"hidden", 2}});
  model->to(torch::kDouble);
  train(*model, *make_objective("sm", *model), data, {.epochs = 0, .lbfgs_iterations = 40});
  const auto order = parameter(*model, "means")[0].argsort();
  const double bound = 9 / std::sqrt(rows / 3);
  CHECK(absolute_error(parameter(*model, "means").t().index_select(0, order), means) < bound);
  CHECK(absolute_error(parameter(*model, "log_sigma").t().index_select(0, order), sigma.log()) <
        bound / std::sqrt(2));
  CHECK(std::abs(parameter(*model, "hidden_bias").softmax(0).take(order[1]).item<double>() - 1.0 / 3) <
        bound / 2);
}

TEST_CASE("dsm at very small noise finds the deviations of normal data") {
  Custom model({real(2)}, {}, {{"log_deviation", {2}}, {"centre", {2}}}, [](Custom& m, auto& v, auto&) {
    return 0.5 * ((v - m["centre"]) / m["log_deviation"].exp()).square().sum(1);
  });
  model.to(GENERATE(torch::kFloat, torch::kDouble));
  constexpr int64_t rows = 2000;
  const auto deviations = torch::tensor({0.5, 2.0}, model.tensor_options());
  const auto data = 1 + deviations * torch::randn({rows, 2}, make_generator(0), model.tensor_options());
  train(model, *make_objective("dsm", model, {{"sigma", 0.001}}), data);
  CHECK(absolute_error(model["log_deviation"], deviations.log()) < 4 / std::sqrt(2 * rows));
}

}  // namespace harmonium::test
