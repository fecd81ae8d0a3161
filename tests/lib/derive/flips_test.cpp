#include "derive/derivation.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// Spins on a torus, with a coupling for each edge.
Custom lattice(int64_t side, bool by_edges) {
  const auto sites = torch::arange(side * side).view({side, side});
  const auto from = sites.flatten().repeat({2}),
             to = torch::cat({sites.roll(1, 0), sites.roll(1, 1)}).flatten();
  return {
      {spin(side * side)}, {}, {{"J", {2 * side * side}}}, [=](Custom& m, const Tensor& v, const Hidden&) {
        if (by_edges) return -(v.index_select(1, from) * v.index_select(1, to)).mv(m["J"]);
        const auto s = v.view({-1, side, side});
        return -torch::cat({s * s.roll(1, 1), s * s.roll(1, 2)}, 1).flatten(1).mv(m["J"]);
      }};
}

}  // namespace

TEST_CASE(
    "flips that move two natural parameters are a pairwise reduction, with the general path's gradient") {
  const auto units = GENERATE(binary(5), spin(5));

  Custom model({units}, {real(4)}, {{"W", {5, 4}}, {"P", {5, 4}}},
               [&](Custom& m, const Tensor& v, const Hidden& h) {
                 const auto precision = 3 + v.mm(0.5 * m["P"].tanh());
                 return (0.5 * precision * h["h"].square() - v.mm(m["W"]) * h["h"]).sum(1);
               });
  const auto v = random_visible(model, 6);
  const auto with_gradients = [&](const Tensor& differences) {
    auto parts = detail::derivatives(differences.sin(), model.parameters(), false);
    parts.push_back(differences);
    for (auto& part : parts) part = part.flatten();
    return torch::cat(parts);
  };
  const auto fast = with_gradients(flip_differences(model, v));
  const auto zeros = torch::zeros({1, 4}, torch::kDouble), steps = torch::zeros({5, 4}, torch::kDouble);
  CHECK(detail::Derivation(model)
            .analysis()
            .plan->pairwise_flips.front()({zeros, zeros - 1}, {steps, steps}, v)
            .defined());
  CHECK(route(model, "flip_differences") == "fast");
  model.force_general_path();
  CHECK(relative_error(fast, with_gradients(flip_differences(model, v))) < 1e-11);

  // The precision is positive before the flips, and after none of them.
  detail::Derivation derivation(model);
  auto& pairwise = derivation.analysis().plan->pairwise_flips.front();
  CHECK_THROWS_WITH(pairwise({zeros, zeros - 1}, {steps, steps + 2}, v.abs()),
                    ContainsSubstring("cannot be normalised"));
}

TEST_CASE("a large lattice has few colours, and flips that its couplings give") {
  constexpr int64_t side = 128;
  auto model = lattice(side, GENERATE(false, true));
  const auto v = random_visible(model, 2), s = v.view({-1, side, side}), J = model["J"].view({2, side, side});
  const auto down = J[0] * s * s.roll(1, 1), across = J[1] * s * s.roll(1, 2);
  const auto expected = 2 * (down + down.roll(-1, 1) + across + across.roll(-1, 2));
  CHECK(relative_error(flip_differences(model, v), expected.flatten(1)) < 1e-12);
  CHECK(detail::Derivation(model).independent_units(v).size() == 2);
}

TEST_CASE("sweeps that draw a colour at a time have the lattice's distribution") {
  const detail::ForcedThresholds by_colours({detail::Threshold::units_for_moved_couplings});
  auto model = lattice(3, GENERATE(false, true));
  set_values(model["J"], 0.4 * model["J"].tanh());
  const auto start = random_visible(model, 4000);
  REQUIRE(!detail::Derivation(model).independent_units(start).empty());
  auto generator = make_generator(1);
  const auto draws = advance(model, {start}, 30, generator, {.method = "single-site"}).v;
  const auto with_first = [](const Tensor& x) { return x.slice(1, 1) * x.slice(1, 0, 1); };
  CHECK(z_score(with_first(draws),
                exact_probabilities(model).matmul(with_first(all_states(model.visible_layer())))) < 4);
}

}  // namespace harmonium::test
