#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("every built-in model passes the check with every objective that suits it") {
  const std::vector<std::string> bits{"cd", "fpcd", "gsm", "ml", "mpf", "nce", "pcd", "pl", "rm", "sml"};
  const std::vector<std::string> reals{"ae", "cd", "dsm", "fpcd", "nce", "pcd", "sm", "sml", "ssm"};
  const std::map<std::string, std::vector<std::string>> suitable{
      {"rbm", bits},
      {"centred-rbm", bits},
      {"ising", bits},
      {"potts", {"cd", "fpcd", "ml", "nce", "pcd", "pl", "sml"}},
      {"grbm", {"ae", "cd", "dsm", "fpcd", "ml", "nce", "pcd", "sm", "sml", "ssm"}},
      {"mpot", reals},
      {"pot", reals},
      {"mcrbm", reals},
      {"conv-rbm", bits},
      {"conv-grbm", {"ae", "cd", "dsm", "fpcd", "ml", "nce", "pcd", "sm", "sml", "ssm"}},
      {"foe", {reals.begin() + 1, reals.end()}},
      {"conv-net", {reals.begin() + 1, reals.end()}},
      {"hopfield", {reals.begin() + 1, reals.end()}},
      {"mlp", {reals.begin() + 1, reals.end()}}};
  for (const auto& name : model_names()) {
    CAPTURE(name);
    const auto model = small_model(name, name == "pot" ? Options{{"hidden", 6}} : Options{});
    CHECK(objective_names(*model) == suitable.at(name));
    const auto report = check(*model);
    CHECK(report);
    for (const auto& row : report.rows) {
      CAPTURE(row.check, row.detail);
      if (row.parameters == "random") CHECK(row.status == "ok");
    }
  }
}

TEST_CASE("ising and potts use only the couplings between different sites") {
  const std::string name = GENERATE("ising", "potts");
  const auto model = small_model(name);
  const auto v = random_visible(*model, 6);
  const auto site = torch::arange(v.size(1)).div(model->visible_layer().front().units.states, "floor");
  const auto J = parameter(*model, "J").reshape({v.size(1), -1});
  const auto couplings = 0.5 * (J + J.t()) * (site != site.unsqueeze(1));
  CHECK(relative_error(free_energy(*model, v), -0.5 * (v.mm(couplings) * v).sum(1) -
                                                   v.mv(parameter(*model, "field").flatten())) < 1e-12);
}

TEST_CASE("centred-rbm is an rbm with moved biases") {
  const auto centred = small_model("centred-rbm"), plain = small_model("rbm");
  const auto v = random_visible(*centred, 6);
  const torch::NoGradGuard no_gradients;
  centred->initialise({v});
  const auto W = parameter(*centred, "W");
  parameter(*plain, "W").copy_(W);
  parameter(*plain, "visible_bias").copy_(parameter(*centred, "visible_bias") - 0.5 * W.sum(1));
  parameter(*plain, "hidden_bias").copy_(parameter(*centred, "hidden_bias") - v.mean(0).matmul(W));
  CHECK(relative_error(free_energy(*centred, v) + log_partition(*centred),
                       free_energy(*plain, v) + log_partition(*plain)) < 1e-12);
}

TEST_CASE("mcrbm has the pooled free energy") {
  const auto model = small_model("mcrbm");
  const auto p = [&](const char* name) { return parameter(*model, name); };
  const auto v = random_visible(*model, 6);
  const auto expected = 0.5 * v.square().sum(1) - v.mv(p("visible_bias")) -
                        torch::softplus(v.mm(p("W")) + p("hidden_bias")).sum(1) -
                        torch::softplus(p("covariance_bias") - 0.5 * v.mm(p("C")).square().mm(p("P"))).sum(1);
  CHECK(relative_error(free_energy(*model, v), expected) < 1e-12);
}

TEST_CASE("one-hot visible and truncated Gaussian hidden units make the RBM for proteins") {
  Custom model(
      {one_hot(3, 4)}, {positive(2)},
      {{"W", {12, 2}}, {"field", {12}}, {"threshold", {2}}, {"log_precision", {2}}},
      [](Custom& m, auto& v, auto& blocks) {
        const auto& h = blocks["h"];
        return (0.5 * m["log_precision"].exp() * h.square() + (m["threshold"] - v.mm(m["W"])) * h).sum(1) -
               v.mv(m["field"]);
      });
  CHECK(route(model, "flip_differences") == "fast");
  CHECK(sampler_method(model) == "gibbs");
  CHECK(check(model));
}

TEST_CASE("options are typed, and a misspelt one is refused") {
  CHECK_THROWS_WITH(make_model("rbm", {{"columns", 4}, {"hiden", 3}}),
                    ContainsSubstring("no option 'hiden'") && ContainsSubstring("hidden"));
  CHECK_THROWS_WITH(make_model("rbm", {{"columns", 4}, {"hidden", 2.5}}), ContainsSubstring("whole numbers"));
  CHECK_THROWS_WITH(make_model("potts", {{"columns", 4}}), ContainsSubstring("--set model.states"));
  CHECK(width(make_model("rbm", {{"columns", 1}, {"hidden", 1'000'000}})->hidden_layer()) == 1'000'000);
}

}  // namespace harmonium::test
