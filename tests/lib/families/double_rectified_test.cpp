#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("double rectified units agree with quadrature, however they are spelled") {
  using X = const Tensor&;
  // ½γ₊h₊² + ½γ₋h₋² + θ₊h₊ + θ₋h₋, with the rows of p as γ₊, γ₋, θ₊ and θ₋.
  const auto from_halves = [](X up, X down, X p) {
    return 0.5 * p[0] * up.square() + 0.5 * p[1] * down.square() + p[2] * up + p[3] * down;
  };
  const std::vector<std::function<Tensor(X, X)>> spellings{
      [=](X h, X p) { return from_halves(h.clamp_min(0), h.clamp_max(0), p); },
      [=](X h, X p) { return from_halves(h.relu(), -(-h).relu(), p); },
      [=](X h, X p) { return from_halves(0.5 * (h + h.abs()), torch::minimum(h, torch::zeros_like(h)), p); },
      [=](X h, X p) { return from_halves(h * (h > 0), h.clamp({}, 0), p); },
      [](X h, X p) { return torch::where(h > 0, (0.5 * p[0] * h + p[2]) * h, (0.5 * p[1] * h + p[3]) * h); }};
  const size_t spelling = GENERATE(0, 1, 2, 3, 4);
  const auto visible = GENERATE(binary(2), real(2));
  CAPTURE(spelling, visible.support);
  const auto shaped = [](Custom& m) { return torch::cat({1 + m["gamma"].sigmoid(), m["theta"]}); };
  Custom model({visible}, {real(3)}, {{"W", {2, 3}}, {"gamma", {2, 3}}, {"theta", {2, 3}}},
               [&](Custom& m, auto& v, auto& h) {
                 return (spellings[spelling](h["h"], shaped(m)) - v.mm(m["W"]) * h["h"]).sum(1) +
                        4 * v.square().sum(1);
               });
  CHECK(explain(model).hidden_families.at("h") == "double rectified");
  if (spelling < 2) CHECK(route(model, visible.discrete() ? "flip_differences" : "score_terms") == "fast");

  const auto v = random_visible(model, 3);
  constexpr double step = 1e-3;
  const auto x = (torch::arange(-15, 15, step, torch::kDouble) + step / 2).view({-1, 1, 1});
  const auto log_terms = v.mm(model["W"]) * x - spellings[0](x, shaped(model));
  CHECK(absolute_error(free_energy(model, v),
                       4 * v.square().sum(1) - (log_terms.logsumexp(0) + std::log(step)).sum(1)) < 1e-6);
  CHECK(absolute_error(encode(model, v), (log_terms.softmax(0) * x).sum(0)) < 1e-6);
  if (spelling % 4 == 0) CHECK(check(model, {.objectives = {visible.discrete() ? "pl" : "sm"}}));
}

TEST_CASE("a kink or a jump that a double rectified unit lacks is not taken for one") {
  using Term = std::function<Tensor(const Tensor&)>;
  const auto term =
      GENERATE(Term([](auto& h) { return (h - 500).relu(); }), Term([](auto& h) { return h.clamp(0, 500); }),
               Term([](auto& h) { return h.relu().pow(3); }), Term([](auto& h) { return 1.0 * (h > 0); }));
  Custom model({binary(2)}, {real(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    return (h["h"].square() + term(h["h"]) - v.mm(m["W"]) * h["h"]).sum(1);
  });
  CHECK_THAT(explain(model).hidden_families.at("h"),
             ContainsSubstring("by quadrature") || ContainsSubstring("by HMC"));
  if (!term(torch::full({1}, 100.0)).any().item<bool>()) CHECK(!explain(model).exact);
}

}  // namespace harmonium::test
