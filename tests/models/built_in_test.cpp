#include <numbers>
#include <set>

#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// Along a random direction in the parameters: from the gradient, and by a central difference.
std::pair<double, double> slopes_of_loss(Model& model, const std::string& name) {
  const auto objective = make_objective(name, model);
  const Batch batch{random_visible(model, 8)};
  auto generator = make_generator(0);
  objective->start(model, {random_visible(model, 20, 1)});
  const auto draws = objective->draw(model, batch, generator);
  const auto loss = [&] { return objective->evaluate(model, batch, draws).value; };
  const auto parameters = model.parameters(), gradients = detail::derivatives(loss(), parameters, false);
  std::vector<Tensor> directions;
  double derived = 0;
  for (const auto& gradient : gradients)
    derived += (gradient * directions.emplace_back(torch::randn(gradient.sizes(), generator, torch::kDouble)))
                   .sum()
                   .item<double>();
  const auto moved = [&](double distance) {
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].detach().add_(directions[i], distance);
    return loss().item<double>();
  };
  constexpr double step = 1e-6;
  const double ahead = moved(step), behind = moved(-2 * step);
  moved(step);
  return {derived, (ahead - behind) / (2 * step)};
}

}  // namespace

TEST_CASE("every built-in model passes the check with every objective that suits it") {
  using Names = std::set<std::string>;
  const auto with = [](Names names, const Names& more) {
    names.insert(more.begin(), more.end());
    return names;
  };
  const Names autoencoders{"ae", "cae", "dae"}, chains{"cd", "fpcd", "pcd", "sml"};
  const auto flips = with(chains, {"ed", "gsm", "ml", "mpf", "nce", "pl", "rm"}),
             smooth = with(chains, {"dsm", "ed", "nce", "sm", "ssm"}), scores = with(smooth, {"mcml"});
  const auto curved = with(chains, {"nce", "sm"});
  const auto bits = with(flips, autoencoders), reals = with(scores, autoencoders);
  const std::map<std::string, Names> suitable{
      {"rbm", bits},
      {"centred-rbm", bits},
      {"linear-rbm", bits},
      {"conv-rbm", bits},
      {"table", with(smooth, {"da", "gsm", "mpf", "pl", "rm"})},
      {"class-rbm", bits},
      {"sequence-rbm", bits},
      {"poisson-rbm", with(with(chains, autoencoders), {"gsm", "ml", "mpf", "nce", "pl", "rm"})},
      {"ising", flips},
      {"potts", flips},
      {"dbm", bits},
      {"grbm", with(reals, {"ml"})},
      {"mixture", with(reals, {"ml"})},
      {"conv-grbm", with(reals, {"ml"})},
      {"mpot", reals},
      {"ssrbm", reals},
      {"factor-analysis", reals},
      {"pot", with(scores, {"ae"})},
      {"mcrbm", reals},
      {"foe", scores},
      {"conv-net", scores},
      {"cnn", scores},
      {"torus-graph", smooth},
      {"conv-pyramid", with(scores, {"dual"})},
      {"network", flips},
      {"fisher-bingham", curved},
      {"composition", curved},
      {"hopfield", scores},
      {"mlp", scores},
      {"conditional-rbm", {"cd", "dsm", "ed", "sm", "ssm"}}};
  for (const auto& name : model_names()) {
    // So deep a network is too steep under larger weights for a chain to take its first step.
    const auto model = small_model(name, name == "pot" ? Options{{"hidden", 6}} : Options{},
                                   name == "conv-pyramid" ? 0.2 : 0.5);
    CAPTURE(name, objective_names(*model));
    CHECK(std::ranges::equal(objective_names(*model), suitable.at(name)));
    const auto report = check(*model);
    CHECK(report);
    for (const auto& row : report.rows) {
      CAPTURE(row.check, row.detail);
      if (row.parameters == "random") CHECK(row.status == "ok");
    }
    // A report that left an objective out would pass too, and so would a check that is blind.
    for (const auto& objective : suitable.at(name)) {
      CAPTURE(objective);
      CHECK(std::ranges::count(report.rows, "gradient of " + objective, &CheckReport::Row::check) == 3);
      const auto [derived, measured] = slopes_of_loss(*model, objective);
      CHECK(std::abs(derived) > 1e-6);
      CHECK(std::abs(measured / derived - 1) < 1e-5);
    }
  }
}

TEST_CASE("table is an RBM where its numbers are binned") {
  const auto model = small_model("table", {{"binned", true}});
  CHECK(sampler_method(*model) == "gibbs");
  CHECK(check(*model));
}

TEST_CASE("the built-in models without reference values have the free energies of the manual") {
  using Parameters = std::function<Tensor(const std::string&)>;
  // [rows, filters, places], of 4 × 4 pictures and 3 × 3 filters, without a convolution.
  static const auto responses = [](const Tensor& v, const Tensor& W) {
    return W.flatten(1).matmul(torch::im2col(v.view({-1, 1, 4, 4}), {3, 3}, {1, 1}, {0, 0}, {1, 1}));
  };
  static const auto softplus = [](const Tensor& x) { return x.exp().log1p().sum({1, 2}); };
  const Options picture{{"shape", "4,4"}, {"size", 3}, {"hidden", 2}};
  const std::vector<std::tuple<std::string, Options, Tensor (*)(const Parameters&, const Tensor&)>> cases{
      {"pot",
       {{"hidden", 6}},
       [](const Parameters& p, const Tensor& v) {
         const auto shape = p("log_gamma").exp();
         return (0.5 * v.mm(p("C")).square()).log1p().mv(shape) - shape.lgamma().sum();
       }},
      {"mlp",
       {{"hidden", 3}},
       [](const Parameters& p, const Tensor& v) {
         const auto x = v.mm(p("layer0.weight").t()) + p("layer0.bias");
         return (x / (1 + (-x).exp())).mv(p("layer1.weight")[0]) + p("layer1.bias") + 0.5 * v.square().sum(1);
       }},
      {"hopfield",
       {{"beta", 2}},
       [](const Parameters& p, const Tensor& v) {
         return 0.5 * (v.square().sum(1) - (2 * v.mm(p("W"))).exp().sum(1).log());
       }},
      {"ssrbm",
       {},
       [](const Parameters& p, const Tensor& v) {
         const auto u = v.mm(p("W")), alpha = p("log_alpha").exp();
         const auto log_odds =
             u.square() / (2 * alpha) + u * p("mu") + p("hidden_bias") - 0.5 * v.square().mm(p("Phi"));
         return 0.5 * v.square().mv(p("log_precision").exp()) -
                (log_odds.exp().log1p() + 0.5 * (2 * std::numbers::pi / alpha).log()).sum(1);
       }},
      {"foe", picture,
       [](const Parameters& p, const Tensor& v) {
         return (0.5 * responses(v, p("W")).square()).log1p().sum(2).mv(p("log_alpha").exp()) +
                0.5 * p("log_precision").exp() * (v - p("visible_bias")).square().sum(1);
       }},
      {"conv-rbm", picture,
       [](const Parameters& p, const Tensor& v) {
         return -p("visible_bias") * v.sum(1) -
                softplus(responses(v, p("W")) + p("hidden_bias").unsqueeze(1));
       }},
      {"conv-grbm", picture, [](const Parameters& p, const Tensor& v) {
         const auto sigma = p("log_sigma").exp();
         return 0.5 * ((v - p("visible_bias")) / sigma).square().sum(1) -
                softplus(responses(v / sigma, p("W")) + p("hidden_bias").unsqueeze(1));
       }}};
  for (const auto& [name, options, formula] : cases) {
    CAPTURE(name);
    const auto model = small_model(name, options);
    const auto v = random_visible(*model, 6);
    CHECK(relative_error(free_energy(*model, v),
                         formula([&](const std::string& key) { return parameter(*model, key); }, v)) < 1e-12);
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

TEST_CASE("conv-rbm pools its units as probabilistic max-pooling does") {
  const auto model = small_model("conv-rbm", {{"shape", "7,6"}, {"size", 3}, {"hidden", 2}, {"pool", 2}});
  const auto v = random_visible(*model, 4);
  const auto odds =
      torch::conv2d(v.view({-1, 1, 7, 6}), parameter(*model, "W"), parameter(*model, "hidden_bias")).exp();
  CHECK(relative_error(free_energy(*model, v), -parameter(*model, "visible_bias") * v.sum(1) -
                                                   (4 * torch::avg_pool2d(odds, 2)).log1p().sum({1, 2, 3})) <
        1e-12);
  CHECK(check(*model, {.objectives = {"pl", "sml"}}));
  auto generator = make_generator(0);
  const auto drawn = hidden_given(*model, v[0].repeat({4000, 1})).sample(generator);
  CHECK(drawn.view({4000, -1, 4}).sum(2).max().item<double>() == 1);
  CHECK(z_score(drawn, encode(*model, v)[0]) < 4.5);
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
