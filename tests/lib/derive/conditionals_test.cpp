#include "support/models.hpp"
#include "training/measure.hpp"

namespace harmonium::test {

TEST_CASE("a binary unit with a quadratic energy gets its log-odds from its two states") {
  Custom model({real(1)}, {binary(1)}, {{"unused", {1}}}, [](Custom&, auto& v, auto& h) {
    return (0.5 * (1.3 - 2 * h["h"]).square() + v.square()).sum(1);
  });
  model.force_general_path(GENERATE(false, true));
  CHECK(absolute_error(hidden_given(model, random_visible(model, 2)).mean().logit(),
                       torch::full({2, 1}, 0.6, torch::kDouble)) < 1e-12);
}

TEST_CASE("every support can be hidden, alone or together") {
  const Custom::Shapes shapes{{"W", {3, 2}}, {"U", {3, 6}}, {"s", {2}}};
  const auto units = GENERATE(real(3), binary(3), spin(3), one_hot(1, 3), positive(3));
  CAPTURE(units.support);
  Custom model({units}, {spin(2), one_hot(2, 3), real(2), positive(2), positive(2)}, shapes,
               [](Custom& m, auto& v, auto& h) {
                 const auto u = v.mm(m["W"]);
                 return (u * h["h"] + 0.5 * ((h["f"] - u) / m["s"].exp()).square() +
                         h["e"] * (1 + u.square()) - m["s"].exp() * h["e"].log() + h["d"] * (h["d"] - u))
                            .sum(1) +
                        (v.mm(m["U"]).view({-1, 2, 3}) * h["g"]).sum({1, 2}) + v.square().sum(1);
               });
  const std::map<std::string, std::string> families{{"h", "spin Bernoulli"},
                                                    {"g", "categorical"},
                                                    {"f", "Gaussian"},
                                                    {"e", "Gamma"},
                                                    {"d", "truncated Gaussian"}};
  CHECK(explain(model).hidden_families == families);
  CHECK(check(model, {.objectives = {units.discrete() ? "pl" : "dsm"}}));
}

TEST_CASE("discrete units in any separable energy are derived by differences") {
  const auto units = GENERATE(binary(2), spin(2), one_hot(1, 2));
  Custom model({real(3)}, {units}, {{"W", {3, 2}}}, [](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]) + h["h"].flatten(1)).cos().sum(1) + v.square().sum(1);
  });
  CHECK(check(model, {.objectives = {"sm"}}));
}

TEST_CASE("visible blocks of several kinds get their own conditionals") {
  Custom model({binary(2), real(2)}, {binary(3)}, {{"W", {4, 3}}}, [](Custom& m, auto& v, auto& h) {
    return 0.5 * v.slice(1, 2).square().sum(1) - (v.mm(m["W"]) * h["h"]).sum(1);
  });
  CHECK(explain(model).visible_families ==
        std::map<std::string, std::string>{{"v", "Bernoulli"}, {"w", "Gaussian"}});
  CHECK(check(model));
}

TEST_CASE("a model that cannot be derived is refused by block and reason") {
  const auto refusal = [](const std::vector<Units>& hidden, const Custom::Energy& energy) -> std::string {
    Custom model({real(2)}, hidden, {{"W", {2, 2}}}, energy);
    try {
      explain(model);
    } catch (const Error& error) {
      return error.what();
    }
    return "accepted";
  };
  CHECK_THAT(refusal({unbounded_counts(2)}, [](auto&, auto&, auto& h) { return h["h"].square().sum(1); }),
             ContainsSubstring("block 'h' is outside the families"));
  CHECK_THAT(refusal({real(2)}, [](Custom& m, auto& v, auto& h) { return (v.mm(m["W"]) * h["h"]).sum(1); }),
             ContainsSubstring("block 'h' cannot be normalised") && ContainsSubstring("precision"));
  CHECK_THAT(refusal({positive(2)}, [](auto&, auto&, auto& h) { return (h["h"] + 2 * h["h"].log()).sum(1); }),
             ContainsSubstring("block 'h' cannot be normalised") && ContainsSubstring("shape"));
  CHECK_THAT(refusal({binary(2)}, [](auto&, auto& v, auto& h) { return v * h["h"]; }),
             ContainsSubstring("sum over every axis but the first"));
  CHECK_THAT(refusal({binary(2)}, [](auto&, auto&, auto& h) { return h["typo"].sum(1); }),
             ContainsSubstring("hidden block 'typo'"));
}

TEST_CASE("a Gamma shape that float32 cannot hold is reported as lost precision") {
  const auto model = small_model("pot");
  set_all(parameter(*model, "log_gamma"), -20);
  CHECK_NOTHROW(free_energy(*model, random_visible(*model, 2)));
  model->to(torch::kFloat);
  CHECK_THROWS_WITH(free_energy(*model, random_visible(*model, 2)),
                    ContainsSubstring("precision of float32"));
}

TEST_CASE("p(v|h) is refused where it does not factorise") {
  const auto model = small_model("mpot");
  CHECK_THROWS_WITH(visible_given(*model, encode(*model, random_visible(*model, 2))),
                    ContainsSubstring("block 'v' are coupled"));
}

TEST_CASE("the general path gives the same in chunks as the fast one does at once") {
  const auto [name, objective] =
      GENERATE(std::pair("rbm", "pl"), std::pair("grbm", "sm"), std::pair("mlp", "sm"));
  const auto model =
      small_model(name, {{"columns", 150}, {"hidden", name == std::string("mlp") ? "100,20" : "100"}}, 0.1);
  const auto data = random_visible(*model, 40);
  std::vector<Tensor> gradients;
  for (const bool general : {false, true}) {
    model->force_general_path(general);
    model->zero_grad();
    detail::start_and_measure(*model, *make_objective(objective, *model), data, 0, detail::Pass::gradient);
    gradients.push_back(model->parameters().front().grad().clone());
  }
  CHECK(relative_error(gradients[0], gradients[1]) < 1e-10);
}

TEST_CASE("log Z by the hidden layer, in chunks, matches a sum over the visible one") {
  const auto model = small_model("rbm", {{"columns", 17}, {"hidden", 16}}, 0.3);
  const auto expected = (-free_energy(*model, all_states(model->visible_layer()))).logsumexp(0);
  const auto W = parameter(*model, "W");
  expected.backward();
  const auto gradient = std::exchange(W.mutable_grad(), {});
  const auto actual = log_partition(*model);
  actual.backward();
  CHECK(relative_error(actual, expected) < 1e-12);
  CHECK(relative_error(W.grad(), gradient) < 1e-10);
}

}  // namespace harmonium::test
