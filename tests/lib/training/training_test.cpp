#include "support/models.hpp"
#include "training/lbfgs.hpp"

namespace harmonium::test {
namespace {

/// Independent bits with log-odds "a".
Custom coins(int64_t d) {
  Custom model({binary(d)}, {}, {{"a", {1, d}}},
               [](Custom& m, auto& v, auto&) { return -(v * m["a"]).sum(1); });
  set_all(model["a"], 0);
  return model;
}

Tensor flips(int64_t rows, int64_t columns, double p = 0.5) {
  return torch::rand({rows, columns}, make_generator(1)) < p;
}

TrainSummary fit(Model& model, const std::string& objective, const Dataset& data,
                 const TrainOptions& options) {
  return train(model, *make_objective(objective, model), data, options);
}

}  // namespace

TEST_CASE("a short last batch does not pull the model towards its rows") {
  const auto [rows, batch] = GENERATE(std::pair(101, 100), std::pair(13, 10), std::pair(7, 100));
  const auto data = flips(rows, 6);
  auto model = coins(6);
  fit(model, "pl", data,
      {.epochs = 200, .batch = batch, .optimiser = "sgd", .learning_rate = 2, .average = false});
  CHECK(absolute_error(model["a"].sigmoid(), data.to(torch::kDouble).mean(0)) < 0.01);
}

TEST_CASE("SGD follows its momentum, weight decay, schedule and average") {
  const std::string schedule = GENERATE("constant", "linear", "cosine", "inverse-sqrt");
  const bool average = GENERATE(false, true);
  const auto data = flips(20, 3, 0.8).to(torch::kDouble);
  auto model = coins(3);
  fit(model, "ml", data,
      {.epochs = 4,
       .optimiser = "sgd",
       .learning_rate = 0.5,
       .momentum = 0.6,
       .weight_decay = 0.1,
       .schedule = schedule,
       .average = average});

  auto a = torch::zeros({3}, torch::kDouble), velocity = a, mean = a;
  for (int step = 0; step < 4; ++step) {
    const std::map<std::string, double> factors{{"constant", 1},
                                                {"linear", 1 - step / 4.0},
                                                {"cosine", std::pow(std::cos(M_PI * step / 8), 2)},
                                                {"inverse-sqrt", std::pow(1 + step / 1000.0, -0.5)}};
    velocity = 0.6 * velocity + a.sigmoid() - data.mean(0) + 0.1 * a;
    a = a - 0.5 * factors.at(schedule) * velocity;
    mean = mean + (a - mean) * 10 / (step + 10);
  }
  CHECK(absolute_error(model["a"], average ? mean : a) < 1e-12);
}

TEST_CASE("a model's hooks initialise, penalise and constrain it") {
  struct Hooked : Custom {
    using Custom::Custom;
    void initialise(const Batch& data) override { (*this)["start"].fill_(data.values.mean()); }
    Tensor penalty(const Batch& /*batch*/) override { return ((*this)["pulled"] - 2).square().sum(); }
    void constrain() override { (*this)["a"].clamp_max_(0.5); }
  } model({binary(2)}, {}, {{"a", {2}}, {"start", {}}, {"pulled", {}}},
          [](Custom& m, auto& v, auto&) { return -v.mv(m["a"]); });
  const bool lbfgs = GENERATE(false, true);
  fit(model, "pl", torch::ones({10, 2}),
      {.epochs = lbfgs ? 0 : 100,
       .optimiser = "sgd",
       .learning_rate = 0.3,
       .lbfgs_iterations = lbfgs ? 50 : 0});
  CHECK(model["start"].item<double>() == 1);
  CHECK(absolute_error(model["a"], torch::tensor(0.5)) < 1e-4);
  CHECK(absolute_error(model["pulled"], torch::tensor(2)) < 1e-3);
}

TEST_CASE("a frozen parameter keeps its value, even through initialisation") {
  const auto model = small_model("grbm");
  const auto sigma = parameter(*model, "log_sigma").clone(), W = parameter(*model, "W").clone();
  fit(*model, "sm", random_visible(*model, 50), {.epochs = 3, .frozen = {"log_sigma"}});
  CHECK(parameter(*model, "log_sigma").equal(sigma));
  CHECK(parameter(*model, "log_sigma").requires_grad());
  CHECK(!parameter(*model, "W").equal(W));
  CHECK_THROWS_WITH(fit(*model, "sm", random_visible(*model, 50), {.frozen = {"sigma"}}),
                    ContainsSubstring("log_sigma"));
}

TEST_CASE("early stopping returns the model with the best validation loss") {
  auto model = coins(4);
  const Dataset validation(flips(200, 4, 0.7));
  const auto summary = fit(model, "pl", torch::ones({10, 4}),
                           {.epochs = 500, .learning_rate = 0.05, .validation = validation, .patience = 3});
  const auto best = std::ranges::min(
      summary.history, {}, [](const EpochReport& report) { return report.metrics.at("validation_loss"); });
  CHECK(best.epoch > 0);
  CHECK(summary.history.back().epoch == best.epoch + 3);
  CHECK(measure(model, *make_objective("pl", model), validation).at("loss") ==
        best.metrics.at("validation_loss"));
}

TEST_CASE("a learning rate of 1e6 stops, names the step and keeps the last good model") {
  const auto [name, objective] = GENERATE(std::pair("rbm", "rm"), std::pair("rbm", "pl"),
                                          std::pair("rbm", "cd"), std::pair("mpot", "sm"));
  const std::string optimiser = GENERATE("sgd", "adam");
  const auto model = small_model(name);
  const auto before = parameter(*model, "W").clone();
  CHECK_THROWS_WITH(fit(*model, objective, random_visible(*model, 50),
                        {.epochs = 5, .optimiser = optimiser, .learning_rate = 1e6}),
                    ContainsSubstring("diverged at step 1:") && ContainsSubstring("--lr"));
  CHECK(parameter(*model, "W").equal(before));
}

TEST_CASE("gsm stops cleanly when it runs away") {
  const auto model = make_model("rbm", {{"columns", 6}, {"hidden", 3}});
  CHECK_THROWS_WITH(
      fit(*model, "gsm", flips(3, 6), {.epochs = 1000, .optimiser = "sgd", .learning_rate = 0.1}),
      ContainsSubstring("diverged at step"));
  CHECK(parameter(*model, "W").isfinite().all().item<bool>());
}

TEST_CASE("constant columns and a scale of 255 give no NaN with a learned sigma") {
  auto data = 255 * torch::rand({200, 4}, make_generator(0));
  data.select(1, 2).fill_(GENERATE(0, 200));
  const auto model = make_model("grbm", {{"columns", 4}, {"hidden", 3}});
  const auto summary = fit(*model, GENERATE("sm", "cd"), data, {.epochs = 150, .learning_rate = 0.05});
  CHECK(std::isfinite(summary.history.back().metrics.at("loss")));
}

TEST_CASE("grbm leaves the plateau of a single Gaussian, and finds the width of the ring's clusters") {
  torch::manual_seed(0);
  const auto model = make_model("grbm", {{"columns", 2}, {"hidden", 12}});
  fit(*model, "sm", load_data("ring"), {.epochs = 20, .learning_rate = 0.01});
  CHECK(absolute_error(parameter(*model, "log_sigma").exp(), torch::tensor(0.25)) < 0.05);
}

TEST_CASE("L-BFGS freezes noise, and refuses fresh samples") {
  const auto model = small_model("grbm");
  const auto data = random_visible(*model, 100);
  const auto history = fit(*model, "dsm", data, {.epochs = 0, .lbfgs_iterations = 10}).history;
  CHECK(history.size() == 11);
  CHECK_THROWS_WITH(fit(*model, "cd", data, {.lbfgs_iterations = 10}), ContainsSubstring("fresh samples"));
}

TEST_CASE("L-BFGS steps back from infinity and NaN, and solves Rosenbrock's problem") {
  int walls = 0;
  const double outside = GENERATE(INFINITY, NAN);
  const auto rosenbrock = [&](const Tensor& start) -> detail::Lbfgs::Point {
    const auto x = start.clone().requires_grad_();
    const auto value = 100 * (x[1] - x[0].square()).square() + (1 - x[0]).square();
    value.backward();
    const bool beyond = x[1].item<double>() > 1.2;
    walls += beyond ? 1 : 0;
    return {start, beyond ? outside : value.item<double>(), x.grad()};
  };
  detail::Lbfgs solver;
  solver.start(rosenbrock(torch::tensor({-1.2, 1.0}, torch::kDouble)));
  for (int iteration = 0; iteration < 200 && solver.step(rosenbrock);) ++iteration;
  CHECK(walls > 0);
  CHECK(absolute_error(solver.point().x, torch::ones({2})) < 1e-6);
}

}  // namespace harmonium::test
