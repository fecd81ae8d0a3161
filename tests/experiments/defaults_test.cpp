#include <csignal>
#include <numbers>

#include <harmonium/runs.hpp>

#include "files/bytes.hpp"
#include "runs/flags.hpp"
#include "runs/run.hpp"
#include "samplers/target.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Two clusters in the plane, 15 deviations apart, with a tenth of the rows in the right one.
Tensor lopsided(int64_t rows) {
  auto x = torch::randn({rows, 2}, make_generator(0));
  x.slice(0, 0, rows / 10).select(1, 0) += 15;
  return x;
}

double share_on_the_right(const Tensor& x) {
  return (x.select(1, 0) > 7.5).to(torch::kDouble).mean().item<double>();
}

}  // namespace

TEST_CASE("a first run on a small table is as good as the Gaussian, and says so in the data's units") {
  const Scratch scratch;
  auto generator = make_generator(1);
  const auto draw = [&](int64_t rows) { return 100 + 20 * torch::randn({rows, 8}, generator); };
  const auto objective = GENERATE(Words{}, Words{"--objective", "sm"});
  const auto result = run(Words{"train", "--model", "grbm", "--data", scratch.save("x.npy", draw(120)),
                                "--out", scratch / "run", "--json"} +
                          objective)
                          .json();
  // Each column's log-density has the variance ½.
  const double entropy = 4 * std::log(2 * std::numbers::pi * std::numbers::e * 400);
  CHECK(result["held_out_rows"] == 24);
  CHECK(std::abs(result["trivial_log_likelihood"].get<double>() + entropy) < 4 * std::sqrt(4.0 / 24));
  const auto test =
      run({"loglik", "--params", scratch / "run", "--data", scratch.save("y.npy", draw(5000)), "--json"})
          .json();
  CHECK(test["raw_log_likelihood"].get<double>() > -entropy - 0.5);
  CHECK(std::filesystem::exists(scratch / "run/last.safetensors"));
}

TEST_CASE("a run keeps its best model, stops by itself, and resumes as finished") {
  const Scratch scratch;
  const auto coins = scratch.save("x.npy", torch::rand({600, 12}, make_generator(0)) < 0.3);
  const Words words{"train",  "--model", "rbm",   "--objective",   "pl",
                    "--data", coins,     "--out", scratch / "run", "--json"};
  const auto result = run(words).json();
  CHECK(result["reason"] == "the held-out rows stopped improving");
  const auto losses = read_curves(scratch / "run").at("validation_loss");
  CHECK(result["validation_loss"] == std::ranges::min(losses));
  const auto model = detail::read_file(scratch / "run/model.safetensors");
  CHECK((model != detail::read_file(scratch / "run/last.safetensors")));
  CHECK(run(words + Words{"--resume"}).json()["steps"] == result["steps"]);
  CHECK((model == detail::read_file(scratch / "run/model.safetensors")));

  run(words + Words{"--overwrite", "--epochs", "3"}).ok();
  CHECK(read_settings(scratch / "run").at("rows") == "600");
  CHECK(!std::filesystem::exists(scratch / "run/last.safetensors"));
}

TEST_CASE("centred steps of rbm are the plain steps of centred-rbm") {
  const auto data = load_data("bars").values.flatten(1).slice(0, 0, 300).to(torch::kDouble);
  const auto plain = small_model("rbm", {{"columns", 64}}),
             centred = small_model("centred-rbm", {{"columns", 64}});
  const auto weights = parameter(*centred, "W").detach();
  set_values(centred->named_buffers()["centre"], data.mean(0));
  set_values(parameter(*plain, "W"), weights);
  set_values(parameter(*plain, "visible_bias"), parameter(*centred, "visible_bias") - weights.sum(1) / 2);
  set_values(parameter(*plain, "hidden_bias"),
             parameter(*centred, "hidden_bias") - data.mean(0).matmul(weights));
  TrainOptions options{.epochs = 5, .optimiser = GENERATE("adam", "sgd"), .initialise = false};
  train(*centred, *make_objective("pl", *centred), data, options);
  options.centred = {"W", "visible_bias", "hidden_bias"};
  train(*plain, *make_objective("pl", *plain), data, options);
  CHECK(absolute_error(parameter(*plain, "W"), parameter(*centred, "W")) < 1e-9);
  CHECK(absolute_error(free_energy(*plain, data).diff(), free_energy(*centred, data).diff()) < 1e-9);
}

TEST_CASE("rbm takes the objective whose held-out likelihood is higher, and resumes with it") {
  const Scratch scratch;
  // Two kinds of row that no flip connects, so that pseudo-likelihood cannot see their weights.
  auto generator = make_generator(0);
  const auto kinds = torch::rand({500, 1}, generator) < 0.1;
  const auto rows = kinds ^ (torch::rand({66}, generator) < 0.5) ^ (torch::rand({500, 66}, generator) < 0.02);
  const Words words{
      "train",          "--model", "rbm",    "--hidden", "2", "--data", scratch.save("x.npy", rows),
      "--weight-decay", "0.001",   "--json", "--out"};
  const auto reached = [&](const std::string& objective) -> double {
    return run(words + Words{scratch / objective, "--objective", objective})
        .json()["held_out_log_likelihood"];
  };
  const double by_pl = reached("pl"), by_sml = reached("sml");
  const auto chosen = run(words + Words{scratch / "run"}).json();
  CHECK(chosen["held_out_log_likelihood"] == std::max(by_pl, by_sml));
  CHECK(read_settings(scratch / "run").at("objective") == (by_sml > by_pl ? "sml" : "pl"));
  CHECK(run(words + Words{scratch / "run", "--resume"}).json()["steps"] == chosen["steps"]);
}

TEST_CASE("a run resumes with its own choices, though the model's defaults have changed") {
  const Scratch scratch;
  const auto coins = scratch.save("x.npy", torch::rand({100, 5}, make_generator(0)) < 0.3);
  const Words words{"train", "--model", "rbm", "--data", coins, "--epochs", "4", "--out"};
  const Words earlier{"--objective", "rm", "--lr", "0.02", "--hidden", "32"};
  const auto spec =
      detail::parse_run(Words(words.begin() + 1, words.end()) + Words{scratch / "run"} + earlier);
  int steps = 0;
  detail::train_with_auto_defaults(spec, {.chains = true, .model = true},
                                   {.should_stop = [&] { return ++steps == 2; }});
  run(words + Words{scratch / "run", "--resume"}).ok();
  run(words + Words{scratch / "whole"} + earlier).ok();
  CHECK(parameter(*load_model(scratch / "run").model, "W")
            .equal(parameter(*load_model(scratch / "whole").model, "W")));
}

TEST_CASE("a length in steps becomes whole epochs") {
  const Scratch scratch;
  const auto coins = scratch.save("x.npy", torch::rand({100, 5}, make_generator(0)) < 0.3);
  const Words words{"train", "--model", "rbm", "--data", coins, "--batch", "25", "--validation", "none"};
  CHECK(run(words + Words{"--steps", "48", "--out", scratch / "run", "--json"}).json()["steps"] == 48);
}

TEST_CASE("a model's own optimiser gives way to any flag that was meant for Adam") {
  const Scratch scratch;
  const auto wide = scratch.save("x.npy", torch::rand({20, 601}, make_generator(0)) < 0.3);
  const auto optimiser = [&](const Words& flags) {
    run(Words{"train", "--model", "rbm", "--hidden", "2", "--data", wide, "--epochs", "0", "--no-self-check",
              "--out", scratch / "run", "--overwrite"} +
        flags)
        .ok();
    return read_settings(scratch / "run").at("optimiser");
  };
  CHECK(optimiser({}) == "sgd");
  CHECK(optimiser({"--optimiser", "adam"}) == "adam");
  CHECK(optimiser({"--lr", "0.001"}) == "adam");
  CHECK(optimiser({"--objective", "pl"}) == "adam");
}

TEST_CASE("a model that is worse than the trivial one gets a warning") {
  const Scratch scratch;
  const auto result = run(
      {"train", "--model", "factor-analysis", "--data", "edges", "--epochs", "0", "--out", scratch / "run"});
  CHECK_THAT(result.ok().err, ContainsSubstring("worse than a Gaussian"));
}

TEST_CASE("grbm is never below the Gaussian on a small table of skewed, nearly collinear columns") {
  const Scratch scratch;
  auto generator = make_generator(0);
  const auto sizes = torch::randn({320, 4}, generator).mul(0.4).exp().mm(torch::rand({4, 30}, generator));
  const auto table =
      (sizes.pow(1 + 2 * torch::rand({30}, generator)) * (1 + 0.003 * torch::randn({320, 30}, generator)))
          .to(torch::kDouble);
  const auto file = scratch.save("x.npy", table);
  // On the rows that it was fitted to, the Gaussian beats a model that has not moved from its start.
  const auto trained = run({"train", "--model", "grbm", "--objective", "sm", "--lr", "1e-9", "--batch", "320",
                            "--data", file, "--validation", file, "--out", scratch / "run"});
  CHECK_THAT(trained.ok().err, ContainsSubstring("no epoch beat a Gaussian"));
  const double gaussian =
      -0.5 * (2 * std::numbers::pi * std::numbers::e * table.t().cov(0)).logdet().item<double>();
  const auto saved = run({"loglik", "--params", scratch / "run", "--data", file, "--json"}).json();
  CHECK(std::abs(saved["raw_log_likelihood"].get<double>() - gaussian) < 0.01);
}

TEST_CASE("rbm returns independent units where training falls short of them") {
  const Scratch scratch;
  auto generator = make_generator(0);
  const auto coins = [&](int64_t rows) {
    return (torch::rand({rows, 40}, generator) < 0.2).to(torch::kDouble);
  };
  const auto seen = coins(200), held_out = coins(2000);
  run({"train", "--model", "rbm", "--hidden", "4", "--objective", "pl", "--lr", "0.1", "--data",
       scratch.save("x.npy", seen), "--validation", scratch.save("y.npy", held_out), "--out",
       scratch / "run"})
      .ok();
  const auto p = (seen.sum(0) + 1) / 202;
  const double independent = (held_out.mv(p.log()) + (1 - held_out).mv((1 - p).log())).mean().item<double>();
  CHECK(run({"loglik", "--params", scratch / "run", "--data", scratch / "y.npy", "--json"})
            .json()["log_likelihood"] > independent - 1e-4);
}

TEST_CASE("a small deep Boltzmann machine is annealed by block Gibbs") {
  const auto model = make_model("dbm", {{"columns", 64}, {"hidden", "16,8"}});
  const torch::NoGradGuard no_gradients;
  CHECK(detail::Target(*model, detail::Target::free_row(*model), false).moves_by_blocks());
}

TEST_CASE("a signal ends the measurement that follows training, and the model is kept") {
  const Scratch scratch;
  // Its annealing takes far longer than a signal needs to arrive.
  Process process({"train", "--model", "dbm", "--hidden", "1000,1000", "--data", "bars", "--validation",
                   "bars:validation", "--epochs", "0", "--no-self-check", "--out", scratch / "run"});
  wait_until([&] { return std::filesystem::exists(scratch / "run/metrics.csv"); });
  kill(process.id(), SIGTERM);
  CHECK(process.wait().status == -SIGTERM);
  CHECK(load_model(scratch / "run").name == "harmonium/dbm");
}

TEST_CASE("a bad cell in a held-out row is named by its row in the file") {
  const Scratch scratch;
  const int row = GENERATE(3, 17, 38);
  const auto bits = torch::zeros({40, 3});
  bits[row][1] = 0.5;
  CHECK_THAT(
      run({"train", "--model", "rbm", "--data", scratch.save("x.npy", bits), "--out", scratch / "run"}).err,
      ContainsSubstring(fmt::format("row {}, column 1", row)));
}

TEST_CASE("a user's energy needs no objective, and sees the data as given") {
  const Scratch scratch;
  Process({"train", "--data", "ring", "--hidden", "4", "--epochs", "1", "--out", scratch / "run"}, {},
          "student-t")
      .wait()
      .ok();
  const auto settings = read_settings(scratch / "run");
  CHECK(settings.at("objective") == "sm");
  CHECK(settings.at("preprocessing").empty());
}

TEST_CASE("a model of whitened columns fills holes by the Gaussian's formula") {
  const Scratch scratch;
  auto x = torch::randn({4000, 2}, make_generator(0));
  x.select(1, 1) += 2 * x.select(1, 0) + 5;
  run({"train", "--model", "grbm", "--data", scratch.save("x.npy", x), "--epochs", "0", "--out",
       scratch / "run"})
      .ok();
  run({"impute", "--params", scratch / "run", "--data",
       scratch.save("holes.npy", torch::tensor({{1.0F, NAN}})), "--out", scratch / "filled.npy"})
      .ok();
  CHECK(std::abs(load_data(scratch / "filled.npy").values[0][1].item<double>() - 7) <
        4 * std::sqrt(2.0 / 4000));
}

TEST_CASE("chains that run away with finite numbers are a divergence") {
  const Scratch scratch;
  const auto result =
      run({"train", "--model", "mlp", "--objective", "sml", "--lr", "0.3", "--hidden", "32,32", "--data",
           "ring", "--epochs", "10", "--set", "objective.temperatures=1", "--out", scratch / "run"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("diverged") && ContainsSubstring("last good model"));
}

TEST_CASE("samples have the weights of the modes, and plain chains get a warning") {
  const Scratch scratch;
  run({"train", "--model", "mixture", "--objective", "ml", "--hidden", "2", "--data",
       scratch.save("x.npy", lopsided(1000)), "--epochs", "0", "--out", scratch / "run"})
      .ok();
  const Words words{"sample", "--params", scratch / "run",         "--count",
                    "1000",   "--out",    scratch / "samples.npy", "--json"};
  const auto tempered = run(words);
  CHECK(tempered.err.empty());
  CHECK(tempered.json()["effective_sample_size"] > 500);
  CHECK(std::abs(share_on_the_right(load_data(scratch / "samples.npy").values) - 0.1) <
        4 * std::sqrt(0.09 / 1000));
  CHECK_THAT(run(words + Words{"--plain"}).err, ContainsSubstring("column 0 has an R-hat"));
}

TEST_CASE("sml keeps a light cluster") {
  const Scratch scratch;
  run({"train", "--model", "grbm", "--objective", "sml", "--data", scratch.save("x.npy", lopsided(2000)),
       "--out", scratch / "run"})
      .ok();
  run({"sample", "--params", scratch / "run", "--count", "1000", "--out", scratch / "samples.npy"}).ok();
  CHECK(std::abs(share_on_the_right(load_data(scratch / "samples.npy").values) - 0.1) <
        4 * std::sqrt(0.09 / 1000 + 0.09 / 2000));
}

TEST_CASE("Gibbs with gradients leaves the distribution of a deep discrete energy unchanged") {
  const auto units = GENERATE(binary(4), spin(3), one_hot(2, 3));
  Custom model({units}, {}, {{"W", {units.width(), 3}}}, [](Custom& m, const Tensor& v, const Hidden& /*h*/) {
    return 2 * v.matmul(m["W"]).sin().sum(1);
  });
  auto generator = make_generator(0);
  const auto v = advance(model, start_chains(model, 4000, generator), 60, generator, {.method = "gwg"}).v;
  CHECK(z_score(v, exact_probabilities(model).matmul(all_states(model.visible_layer()))) < 4);
}

}  // namespace harmonium::test
