#include <harmonium/autoencoder_module.hpp>

#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("for grbm with unit sigma, sm is a tied sigmoid autoencoder plus the poster's penalty") {
  const auto model = small_model("grbm");
  set_all(parameter(*model, "log_sigma"), 0);
  const auto v = random_visible(*model, 7);
  const auto W = parameter(*model, "W");
  const auto code = (v.mm(W) + parameter(*model, "hidden_bias")).sigmoid();
  const auto rebuilt = code.mm(W.t()) + parameter(*model, "visible_bias");
  const auto penalty = (code * (1 - code)).mv(W.square().sum(0)) - v.size(1);

  auto generator = make_generator(0);
  CHECK(relative_error(encode(*model, v), code) < 1e-12);
  CHECK(relative_error(reconstruct(*model, v), rebuilt) < 1e-12);
  CHECK(relative_error((*make_objective("sm", *model))(*model, {v}, generator).value,
                       (0.5 * (v - rebuilt).square().sum(1) + penalty).mean()) < 1e-12);
}

TEST_CASE("mPoT decodes by a linear solve, and its error term is the scaled reconstruction error") {
  const auto model = small_model("mpot", {{"hidden", 2}, {"covariance", 6}});
  const auto v = random_visible(*model, 7);
  const auto C = parameter(*model, "C");
  const auto code = encode(*model, v);
  const auto precision = torch::eye(5, v.options()) + (C * code.slice(1, 0, 6).unsqueeze(1)).matmul(C.t());
  const auto pull = code.slice(1, 6).mm(parameter(*model, "W").t()) + parameter(*model, "visible_bias");
  const auto rebuilt = decode(*model, code);
  CHECK(relative_error(rebuilt, torch::linalg_solve(precision, pull)) < 1e-10);
  CHECK(relative_error(score_terms(*model, v).error,
                       0.5 * precision.bmm((v - rebuilt).unsqueeze(2)).square().sum({1, 2})) < 1e-10);
}

TEST_CASE("mPoT's decoder has the gradient of its linear solve, in the codes and the parameters") {
  const auto model = small_model("mpot", {{"hidden", 2}, {"covariance", 6}});
  const auto v = random_visible(*model, 7).requires_grad_();
  const auto C = parameter(*model, "C");
  const auto code = encode(*model, v);
  const auto expected = torch::linalg_solve(
      torch::eye(5, v.options()) + (C * code.slice(1, 0, 6).unsqueeze(1)).matmul(C.t()),
      code.slice(1, 6).mm(parameter(*model, "W").t()) + parameter(*model, "visible_bias"));
  auto inputs = model->parameters();
  inputs.push_back(v);
  const auto actual = detail::derivatives(Autoencoder(model).forward(v).sin(), inputs, false),
             wanted = detail::derivatives(expected.sin(), inputs, false);
  for (size_t i = 0; i < inputs.size(); ++i) CHECK(relative_error(actual[i], wanted[i]) < 1e-9);
}

TEST_CASE("an untied decoder starts equal and then has parameters of its own") {
  Autoencoder autoencoder(
      {small_model("rbm", {{"hidden", 4}}), small_model("linear-rbm", {{"columns", 4}, {"hidden", 2}})});
  const auto v = random_visible(autoencoder, 3);
  const auto tied = autoencoder.forward(v);
  autoencoder.untie({make_model("rbm", {{"columns", 5}, {"hidden", 4}}),
                     make_model("linear-rbm", {{"columns", 4}, {"hidden", 2}})});
  CHECK(autoencoder.forward(v).equal(tied));
  CHECK(autoencoder.parameters().size() == 12);
  const auto code = autoencoder.encode(v);
  set_all(parameter(autoencoder, "decoder1.W"), 0);
  CHECK(autoencoder.encode(v).equal(code));
  CHECK(!autoencoder.forward(v).equal(tied));
  CHECK_THROWS_WITH(Autoencoder({small_model("rbm"), small_model("rbm")}),
                    ContainsSubstring("layer 2 takes 5 columns"));
}

TEST_CASE("the autoencoder of discrete data is measured by the cross-entropy") {
  const auto units = GENERATE(binary(6), one_hot(2, 3));
  Custom model({units}, {binary(4)}, {{"W", {6, 4}}},
               [](Custom& m, auto& v, auto& h) { return -(v.mm(m["W"]) * h["h"]).sum(1); });
  const auto v = random_visible(model, 5);
  const auto logits = v.mm(model["W"]).sigmoid().mm(model["W"].t());
  const auto expected = units.states == 1
                            ? torch::binary_cross_entropy(logits.sigmoid(), v, {}, torch::Reduction::Sum)
                            : -(logits.view({5, 2, 3}).log_softmax(2).flatten(1) * v).sum();
  auto generator = make_generator(0);
  for (const auto& [name, options] :
       std::map<std::string, Options>{{"ae", {}}, {"dae", {{"noise", 0}}}, {"cae", {{"weight", 0}}}})
    CHECK(relative_error((*make_objective(name, model, options))(model, {v}, generator).value, expected / 5) <
          1e-12);
}

TEST_CASE("the contraction is the squared Jacobian of the encoder, on both paths") {
  const auto model = small_model(GENERATE("rbm", "mpot", "mixture", "ssrbm", "linear-rbm"));
  const auto v = random_visible(*model, 3);
  constexpr double step = 1e-5;
  auto expected = torch::zeros({3}, v.options());
  for (const auto& move : (step * torch::eye(5, v.options())).unbind())
    expected =
        expected + ((encode(*model, v + move) - encode(*model, v - move)) / (2 * step)).square().sum(1);
  model->force_general_path(GENERATE(false, true));
  CHECK(relative_error(contraction(*model, v), expected) < 1e-7);
}

TEST_CASE("decoding is refused where E[v|h] has no closed form") {
  Custom model({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]).tanh() * h["h"] + v.square()).sum(1);
  });
  CHECK_THROWS_WITH(reconstruct(model, random_visible(model, 3)), ContainsSubstring("not a quadratic"));
}

}  // namespace harmonium::test
