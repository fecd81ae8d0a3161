#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("held-out losses fall on MNIST") {
  const Scratch scratch;
  const Words environment{"HARMONIUM_DATA=" + shared("data").string()};
  run({"train", "--model", "rbm", "--hidden", "32", "--objective", GENERATE("pl", "sml"), "--data", "mnist",
       "--epochs", "1", "--out", scratch / "run"},
      environment)
      .ok();
  const auto losses = load_data(scratch / "run/metrics.csv").values.select(1, -1);
  CHECK(losses[1].item<double>() < 0.8 * losses[0].item<double>());
  CHECK(run({"loss", "--params", scratch / "run", "--objective", "pl", "--data", "mnist:test", "--json"},
            environment)
            .json()["rows"] == 10'000);
}

TEST_CASE("held-out losses fall on whitened patches of photographs") {
  const Scratch scratch;
  const Words data{"--data", shared("data/photos")};
  run(Words{"train", "--model", "mpot", "--hidden", "4", "--set", "model.covariance=32", "--objective", "sm",
            "--patches", "5", "--patch-count", "3000", "--dequantise", "--whiten", "--epochs", "5", "--out",
            scratch / "run"} +
      data)
      .ok();
  // A standard normal density scores −D/2 on white data.
  CHECK(run(Words{"loss", "--params", scratch / "run", "--objective", "sm", "--seed", "1", "--json"} + data)
            .json()["loss"] < -12.5);
}

TEST_CASE("the named sets have the papers' splits") {
  const Words environment{"HARMONIUM_DATA=" + shared("data").string()};
  const std::map<std::string, int> rows{
      {"mnist", 50'000},     {"mnist:validation", 10'000},     {"mnist:full", 60'000},
      {"20news", 8500},      {"20news:validation", 1245},      {"20news:test", 6497},
      {"silhouettes", 4100}, {"silhouettes:validation", 2264}, {"silhouettes:test", 2307}};
  for (const auto& [name, count] : rows) {
    const auto described = run({"data", name, "--json"}, environment).json();
    CHECK(described["rows"] == count);
    CHECK(described["binary"] == !name.starts_with("mnist"));
    CHECK(described["labels"] == true);
  }
}

TEST_CASE("the published RBM has its published free energy") {
  const auto folder = shared("data/pretrained").string();
  const auto model = small_model("rbm", {{"columns", 784}, {"hidden", 500}});
  for (const auto& [name, variable] : {std::pair("W", "vishid"), std::pair("visible_bias", "visbiases"),
                                       std::pair("hidden_bias", "hidbiases")}) {
    set_values(parameter(*model, name), load_data(folder + "/mnistvh_CD25.mat:" + variable).values.squeeze());
  }
  const auto batches = load_data(folder + "/testdata.mat:testbatchdata");
  const auto v = batches.values.unflatten(1, batches.shape).mT().flatten(0, 1).to(torch::kDouble);
  CHECK(std::abs(free_energy(*model, v).mean().item<double>() + 364.925934) < 1e-6);
}

TEST_CASE(
    "an RBM that pl has trained on Silhouettes has its true likelihood, and samples from its true modes") {
  const Scratch scratch;
  const Words environment{"HARMONIUM_DATA=" + shared("data").string()},
      model{"--params", scratch / "run", "--json"};
  run({"train", "--model", "rbm", "--hidden", "14", "--data", "silhouettes", "--objective", "pl", "--epochs",
       "30", "--lr", "0.01", "--validation", "none", "--out", scratch / "run"},
      environment)
      .ok();
  const auto loglik = [&](const std::string& method) {
    return run(Words{"loglik", "--data", "silhouettes:test", "--method", method} + model, environment).json();
  };
  const auto sum = loglik("exact"), annealed = loglik("ais");
  CHECK(sum["exact"] == true);
  CHECK(annealed["exact"] == false);
  CHECK(annealed["converged"] == true);
  CHECK(annealed["log_z_lower_bound"] <= sum["log_z"]);
  CHECK(std::abs(annealed["log_z"].get<double>() - sum["log_z"].get<double>()) <
        4 * annealed["standard_error"].get<double>());

  CHECK(run(Words{"sample", "--out", scratch / "v.npy"} + model).json()["mixed"] == true);
  const auto rbm = load_model(scratch / "run").model;
  rbm->to(torch::kDouble);
  const torch::NoGradGuard no_gradients;
  const auto h = all_states(rbm->hidden_layer());
  const auto fields = h.mm(parameter(*rbm, "W").t()) + parameter(*rbm, "visible_bias");
  const auto p = (torch::softplus(fields).sum(1) + h.mv(parameter(*rbm, "hidden_bias"))).softmax(0);
  CHECK(z_score(load_data(scratch / "v.npy").values.to(torch::kDouble).sum(1, true),
                p.matmul(fields.sigmoid().sum(1, true))) < 4);
}

}  // namespace harmonium::test
