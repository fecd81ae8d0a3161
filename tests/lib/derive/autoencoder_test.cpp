#include "support/models.hpp"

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

TEST_CASE("decoding is refused where E[v|h] has no closed form") {
  Custom model({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [](Custom& m, auto& v, auto& h) {
    return (v.mm(m["W"]).tanh() * h["h"] + v.square()).sum(1);
  });
  CHECK_THROWS_WITH(reconstruct(model, random_visible(model, 3)), ContainsSubstring("not a quadratic"));
}

}  // namespace harmonium::test
