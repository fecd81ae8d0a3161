#include "derive/flips/interpolation.hpp"
#include "model/cache.hpp"
#include "support/models.hpp"
#include "support/random_architecture.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

/// The theorem's terms or the flips, and then their gradient along a fixed direction, as one vector.
Tensor derived_numbers(Model& model, const Tensor& v) {
  Tensor values;
  if (model.visible_layer().front().units.discrete()) {
    values = flip_differences(model, v);
  } else {
    const auto terms = score_terms(model, v);
    values = torch::stack({terms.error, terms.variance, terms.curvature});
  }
  const auto direction = torch::randn(values.sizes(), make_generator(1), torch::kDouble).to(values.dtype());
  std::vector parts{values.detach().flatten()};
  for (const auto& gradient : detail::derivatives(values * direction, model.parameters(), false))
    parts.push_back(gradient.flatten());
  return torch::cat(parts);
}

Explanation::Route main_route(Model& model) {
  detail::ModelCache::of(model)->force_fast_path = true;
  return explain(model).routes.at(model.visible_layer().front().units.discrete() ? "flip_differences"
                                                                                 : "score_terms");
}

double gap_between_paths(Model& model, int64_t rows = 3) {
  const auto v = random_visible(model, rows);
  const auto fast = derived_numbers(model, v);
  model.force_general_path();
  const auto general = derived_numbers(model, v);
  model.force_general_path(false);
  // An energy can be constant, as Σv² is over one-hot units.
  return absolute_error(fast, general) / std::max(general.abs().max().item<double>(), 1e-3);
}

/// How many took the fast path.
int64_t try_architectures(uint64_t first, uint64_t count) {
  int64_t fast = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const RandomArchitecture network(seed);
    CAPTURE(seed, network.description);
    const auto route = main_route(*network.model);
    CAPTURE(route.reason);
    // Only flips may have no gain to find, where every value reads the whole picture.
    if (route.path != "fast") CHECK_THAT(route.reason, ContainsSubstring("more than"));
    if (route.path != "fast") continue;
    ++fast;
    CHECK(gap_between_paths(*network.model) < 1e-8);
    std::string forced;
    const detail::ForcedThresholds forcing(random_thresholds(seed, forced));
    CAPTURE(forced);
    CHECK(gap_between_paths(*network.model) < 1e-8);
  }
  return fast;
}

Improvised on_pictures(const Units& visible,
                       const std::function<Tensor(const Tensor&, Improvised&)>& energy) {
  return {visible, {}, [=](Improvised& p, const Tensor& v, const Hidden&) {
            return energy(v.view({-1, 1, visible.shape[0], visible.shape[1]}), p).flatten(1).sum(1);
          }};
}

/// Counts, with Φ = exp η. The base measure is left out, since flips do not see it.
struct PoissonLike : Conditional {
  explicit PoissonLike(Tensor natural) : eta(std::move(natural)) {}
  Tensor sample(Generator& generator) const override { return torch::poisson(eta.detach().exp(), generator); }
  Tensor log_normaliser() const override { return eta.exp(); }
  Tensor expected_statistic(int64_t /*s*/) const override { return eta.exp(); }
  Tensor covariance(int64_t /*i*/, int64_t /*j*/) const override { return eta.exp(); }
  Tensor eta;
};

}  // namespace

TEST_CASE("both paths agree on random architectures") { CHECK(try_architectures(0, 40) >= 30); }

// ./run energies
TEST_CASE("many random architectures", "[.energies][architectures]") {
  const auto* text = std::getenv("ENERGIES");
  const auto* first = std::getenv("FIRST_ENERGY");
  const uint64_t count = (text == nullptr ? 5000 : std::stoull(text)) / 10;
  fmt::print("{:>6}  of {} architectures compared on both paths\n",
             try_architectures(first == nullptr ? 0 : std::stoull(first), count), count);
}

TEST_CASE(
    "the built-in architectures agree with the general path, at a cost that ignores the picture's size") {
  const auto [name, options, cost] = GENERATE(table<std::string, Options, std::string>({
      {"foe", {{"size", 3}}, "two convolutions"},
      {"conv-grbm", {{"size", 5}, {"stride", 2}}, "two convolutions"},
      {"conv-rbm", {{"size", 5}}, "one convolution, and a fused kernel for all flips"},
      {"hopfield", {}, "two matrix products"},
      {"conv-net", {{"pool", 2}}, "four convolutions, and one more product for each of 64 directions"},
  }));
  CAPTURE(name);
  for (const int64_t side : {12, 23}) {
    const auto model = small_model(name, Options(options).set("shape", std::vector<int64_t>{side, 14}));
    CHECK(main_route(*model).cost == cost);
    if (side == 12) CHECK(gap_between_paths(*model, 19) < 1e-10);
  }
}

TEST_CASE("operations across a row add a few products, and not one for each unit") {
  using X = const Tensor&;
  const auto [name, across] = GENERATE(table<std::string, std::function<Tensor(X)>>({
      {"softmax", [](X u) { return u.softmax(1); }},
      {"log_softmax", [](X u) { return u.log_softmax(1); }},
      {"layer_norm", [](X u) { return torch::layer_norm(u, {24}); }},
      {"group_norm", [](X u) { return torch::group_norm(u.view({-1, 6, 4}), 2).flatten(1); }},
      {"norm", [](X u) { return u / (1 + u.square()).norm(2, 1, true); }},
      {"var", [](X u) { return u * u.var(1, true, true); }},
      {"where", [](X u) { return torch::where(torch::arange(24) < 9, u.sin(), u); }},
  }));
  CAPTURE(name);
  auto model = on_pictures(real({6, 7}), [&](X x, Improvised& p) {
    return p({24}) * across(0.3 * x.flatten(1).mm(p({42, 24}))).tanh();
  });
  const auto route = main_route(model);
  CHECK(route.path == "fast");
  CHECK_THAT(route.cost, !ContainsSubstring("units"));
  CHECK(gap_between_paths(model) < 1e-10);
}

TEST_CASE("an operation with no rule falls back by itself") {
  auto model = on_pictures(real({6, 7}), [](const Tensor& x, Improvised& p) {
    return torch::conv2d(x, p({2, 1, 3, 3})).square().log1p().flatten(1).sum(1, true) +
           (1 + 0.3 * x.flatten(1).mm(p({42, 5})).tanh()).cumprod(1).sum(1, true);
  });
  const auto route = main_route(model);
  CHECK(route.path == "fast");
  CHECK_THAT(route.cost, ContainsSubstring("two convolutions") && ContainsSubstring("autograd"));
  CHECK(gap_between_paths(model) < 1e-10);
}

TEST_CASE("Jacobians that go in chunks of rows give the same") {
  const auto model = small_model("conv-net", {{"shape", "12,12"}, {"hidden", "8,8"}});
  const auto v = random_visible(*model, 90);
  const auto loss = [&](const Tensor& rows) { return score_terms(*model, rows).curvature.sum(); };
  auto pieces = torch::zeros({}, torch::kDouble);
  for (const auto& rows : v.split(5)) pieces = pieces + loss(rows);
  const auto whole = loss(v), weight = parameter(*model, "layer0.weight");
  CHECK(relative_error(whole, pieces) < 1e-12);
  CHECK(relative_error(detail::derivative(whole, weight, false), detail::derivative(pieces, weight, false)) <
        1e-12);
}

TEST_CASE("flips of local units can be chosen, and hold for large weights") {
  const double size = GENERATE(0.5, 8.0, 60.0);
  const auto model = small_model("conv-rbm", {{"shape", "9,8"}, {"size", 3}}, size);
  CHECK(gap_between_paths(*model, 21) < 1e-10);
  const auto v = random_visible(*model, 4), units = torch::tensor({70, 3, 11});
  CHECK(relative_error(flip_differences(*model, v, units),
                       flip_differences(*model, v).index_select(1, units)) < 1e-12);
}

TEST_CASE("flips for other families have the type's precision") {
  const auto visible = GENERATE(binary(12), spin(12), one_hot(4, 3));
  const auto hidden = GENERATE(positive(5), real(5), one_hot(2, 3));
  const double size = GENERATE(0.0, 0.01, 1.0, 4.0);
  CAPTURE(visible.support, hidden.support, size);
  Custom model({visible}, {hidden}, {{"W", {12, hidden.width()}}, {"b", {hidden.width()}}},
               [](Custom& m, auto& v, auto& blocks) {
                 const auto h = blocks["h"].flatten(1);
                 return ((0.5 * h - v.mm(m["W"]) - m["b"]) * h).sum(1);
               });
  set_values(model["W"], size * model["W"]);
  REQUIRE(main_route(model).path == "fast");
  CHECK(gap_between_paths(model) < 1e-10);
  const auto v = random_visible(model, 3);
  const auto exact = derived_numbers(model, v);
  model.to(torch::kFloat);
  CHECK(relative_error(derived_numbers(model, v.to(torch::kFloat)), exact) < 2e-5);
}

TEST_CASE("interpolation serves a user's family, and treats outlying weights by themselves") {
  auto generator = make_generator(0);
  const auto u = torch::randn({7, 30}, generator, torch::kDouble).requires_grad_();
  const auto W = 0.1 * torch::randn({40, 30}, generator, torch::kDouble);
  W[3][4] = GENERATE(0.1, 9.0);
  W.requires_grad_();
  const auto signs = torch::randn({7, 40}, generator, torch::kDouble).sign();
  const auto sums = detail::interpolated_flip_sums(
      [](const auto& natural) { return std::make_shared<PoissonLike>(natural[0]); }, {u}, 0, {W, signs, {}});
  const auto expected = ((u.unsqueeze(1) + signs.unsqueeze(2) * W).exp() - u.exp().unsqueeze(1)).sum(2);
  REQUIRE(sums.defined());
  CHECK(relative_error(sums, expected) < 1e-13);
  for (const auto& x : {u, W})
    CHECK(relative_error(detail::derivative(sums, x, false), detail::derivative(expected, x, false)) < 1e-11);
}

TEST_CASE("flips stay right where interpolation would leave the family's domain") {
  Custom model({binary(6)}, {positive(3)}, {{"W", {6, 3}}}, [](Custom& m, auto& v, auto& h) {
    return ((0.1 + v.mm(m["W"].exp())) * h["h"] - h["h"].log()).sum(1);
  });
  REQUIRE(main_route(model).path == "fast");
  CHECK(gap_between_paths(model, 40) < 1e-10);
}

}  // namespace harmonium::test
