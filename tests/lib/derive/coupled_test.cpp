#include <catch2/generators/catch_generators_range.hpp>
#include <numbers>

#include "model/cache.hpp"
#include "support/brute_force.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

struct CoupledCase {
  std::string order;
  std::vector<Units> hidden;
  /// The hidden blocks, flat, with their inputs from v, and a 4 × 4 matrix of parameters between 0 and 1.
  std::function<Tensor(const Tensor& h, const Tensor& g, const Tensor& u, const Tensor& w, const Tensor& L)>
      energy;
  bool fast;
};

const std::vector<CoupledCase>& coupled_cases() {
  using X = const Tensor&;
  static const std::vector<CoupledCase> cases{
      {"'g' unit by unit, then 'h' over 2 states, in each of 2 groups",
       {binary(2), real(2)},
       [](X h, X s, X u, X w, X L) {
         return (0.5 * (1 + h * L[0][0]) * s.square() - h * s * u.tanh() + h * w.square()).sum(1);
       },
       true},
      {"'g' unit by unit, then 'h' over 2 states",
       {spin(1), real(2)},
       [](X h, X s, X u, X w, X) { return (0.5 * (1 + w.sigmoid()) * (s - h * u.tanh()).square()).sum(1); },
       true},
      {"'h' unit by unit, then 'g' over 3 states",
       {positive(2), one_hot(1, 3)},
       [](X s, X z, X u, X w, X L) {
         const auto scale = z.mm(L.slice(0, 0, 3).slice(1, 0, 2));
         return ((2 + scale * u.tanh().square()) * s - (1 + scale) * s.log()).sum(1) + (z * w).sum(1);
       },
       true},
      {"'h' as a Gaussian in 2 dimensions",
       {real(2)},
       [](X h, X, X u, X, X L) {
         return 0.5 * h.square().sum(1) + 0.5 * (h * u.tanh() * L[0].slice(0, 0, 2)).sum(1).square() -
                (h * u.sin()).sum(1);
       },
       true},
      {"'h' as a Gaussian in 2 dimensions, then 'g' over 2 states",
       {real(2), binary(1)},
       [](X h, X z, X u, X w, X) {
         return (0.5 * h.square() + 0.2 * z * h * h.flip(1) * w.tanh() - h * u.tanh()).sum(1);
       },
       true},
      {"'h' over 4 states, in each of 2 groups",
       {binary(4)},
       [](X h, X, X u, X, X L) {
         return (h * u).sum(1) + (h.view({-1, 2, 2}).sum(2).square() * L[0].slice(0, 0, 2)).sum(1);
       },
       true},
      {"'h' over 8 states, in each of 2 groups",
       {spin(4)},
       [](X h, X, X u, X, X) {
         return (h * u).sum(1) + h.select(1, 0) * h.select(1, 1) * h.select(1, 3) * u.select(1, 2);
       },
       true},
      {"'h' over 4 states, in each of 2 groups",
       {binary(4)},
       [](X h, X, X u, X, X) { return torch::softplus((h * u).view({-1, 2, 2}).sum(1)).sum(1); },
       false},
      {"'h' unit by unit, then 'g' over 4 states",
       {binary(4), binary(2)},
       [](X h, X g, X u, X, X L) { return -((u + 2 * g.mm(L.slice(0, 0, 2))) * h).sum(1) + g.sum(1); },
       true},
      {"'h' unit by unit, then 'g' over 2 states, in each of 2 groups",
       {one_hot(2, 3), binary(2)},
       [](X h, X g, X u, X w, X) { return ((h * u).view({-1, 2, 3}).sum(2) * (1 + g) + g * w).sum(1); },
       true},
      {"'h' as a Gaussian in 2 dimensions, then 'g' over 2 states",
       {real(2), spin(1)},
       [](X h, X z, X u, X w, X L) {
         return 0.5 * h.square().sum(1) +
                0.5 * (h.mm(L[0].slice(0, 0, 2).unsqueeze(1)) - z * w.tanh()).square().sum(1) +
                (h * u.sin()).sum(1);
       },
       true},
      {"'h' and 'g' as a Gaussian in 2 dimensions",
       {real(1), real(1)},
       [](X h, X g, X u, X w, X) {
         return (0.5 * (h - u.tanh()).square() + 0.5 * (g - 0.5 * h * w.tanh()).square()).sum(1);
       },
       true},
  };
  return cases;
}

Custom coupled_model(const CoupledCase& which, const Units& visible) {
  const auto columns = visible.width();
  return {{visible},
          which.hidden,
          {{"U", {columns, which.hidden.front().width()}},
           {"W", {columns, which.hidden.back().width()}},
           {"L", {4, 4}}},
          [which](Custom& m, const Tensor& v, const Hidden& h) {
            const auto g = which.hidden.size() > 1 ? h["g"].flatten(1) : Tensor();
            return which.energy(h["h"].flatten(1), g, v.mm(m["U"]) + 0.2, v.mm(m["W"]), m["L"].sigmoid()) +
                   0.5 * v.square().sum(1);
          }};
}

double gap_with_gradient(Model& model, const Tensor& actual, const Tensor& expected) {
  const auto whole = [&](const Tensor& values) {
    std::vector parts{values.detach().flatten()};
    for (const auto& gradient : detail::derivatives(values, model.parameters(), false))
      parts.push_back(gradient.flatten());
    return torch::cat(parts);
  };
  return relative_error(whole(actual), whole(expected));
}

/// Takes each path in turn, as a Catch2 generator.
void choose_path(Model& model) {
  detail::ModelCache::of(model)->force_fast_path = true;
  model.force_general_path(GENERATE(false, true));
}

}  // namespace

TEST_CASE("each kind of coupling is found, and gives the free energy and the flips of brute force") {
  const auto& which = coupled_cases().at(GENERATE(range<size_t>(0, coupled_cases().size())));
  auto model = coupled_model(which, binary(3));
  detail::ModelCache::of(model)->force_fast_path = true;
  CHECK(explain(model).order == which.order);
  CHECK((route(model, "free_energy") == "fast") == which.fast);
  choose_path(model);
  CAPTURE(which.order, route(model, "free_energy"));
  const auto v = random_visible(model, 4);
  CHECK(gap_with_gradient(model, free_energy(model, v), brute_force::free_energy(model, v)) < 1e-8);
  CHECK(gap_with_gradient(model, -torch::log_sigmoid(flip_differences(model, v)).sum(1).mean(),
                          brute_force::pseudo_likelihood(model, v)) < 1e-8);
}

TEST_CASE("the three terms of coupled units are expectations under their joint conditional") {
  const auto& which = coupled_cases().at(GENERATE(range<size_t>(0, coupled_cases().size())));
  auto model = coupled_model(which, real(2));
  choose_path(model);
  CAPTURE(which.order, route(model, "score_terms"));
  const auto v = random_visible(model, 3);
  const auto [h, p] = brute_force::posterior(model, v);
  const auto x = v.repeat_interleave(h.size(0), 0).requires_grad_();
  const auto slope =
      detail::derivative(model.energy(x, Hidden(model.hidden_layer(), h.repeat({3, 1}))), x, true);
  const auto expectation = [&](const Tensor& values) {
    return (p.unsqueeze(2) * values.view({3, h.size(0), -1})).sum(1);
  };
  const auto mean = expectation(slope);
  const auto bend = [&](int64_t i) { return detail::derivative(slope.select(1, i), x, true).select(1, i); };

  const auto terms = score_terms(model, v);
  CHECK(gap_with_gradient(model, score(model, v), -mean) < 1e-7);
  CHECK(gap_with_gradient(model, terms.error, 0.5 * mean.square().sum(1)) < 1e-7);
  CHECK(gap_with_gradient(model, terms.variance, (expectation(slope.square()) - mean.square()).sum(1)) <
        1e-7);
  CHECK(gap_with_gradient(model, terms.curvature, expectation(bend(0) + bend(1)).squeeze(1)) < 1e-7);
}

TEST_CASE("coupled units have the moments of brute force, and are drawn jointly") {
  const auto& which = coupled_cases().at(GENERATE(range<size_t>(0, coupled_cases().size())));
  auto model = coupled_model(which, real(2));
  choose_path(model);
  CAPTURE(which.order);
  const torch::NoGradGuard no_gradients;
  const auto v = random_visible(model, 1);
  const auto [h, p] = brute_force::posterior(model, v);
  const auto conditionals = hidden_given(model, v);
  const auto mean = p.mm(h), variance = p.mm((h - mean).square());
  CHECK(absolute_error(conditionals.mean(), mean) < 1e-8);
  for (const auto& [name, units, offset] : model.hidden_layer())
    CHECK(absolute_error(conditionals[name].covariance(0, 0),
                         variance.slice(1, offset, offset + units.width(), units.states)) < 1e-7);

  auto generator = make_generator(0);
  const auto products = [](const Tensor& x) {
    return torch::cat({x, ((x + 2).unsqueeze(1) * (x + 3).unsqueeze(2)).flatten(1)}, 1);
  };
  CHECK(z_score(products(hidden_given(model, v.repeat({20'000, 1})).sample(generator)),
                p.mm(products(h))[0]) < 4.5);
}

TEST_CASE("Gibbs sampling, tempering, annealing and the check serve coupled units") {
  auto model = coupled_model(coupled_cases().at(8), binary(3));
  const auto states = all_states(model.visible_layer());
  const auto energies = brute_force::free_energy(model, states).detach();
  REQUIRE(sampler_method(model) == "gibbs");
  auto generator = make_generator(0);
  for (const int64_t temperatures : {1, 3}) {
    const auto chains =
        advance(model, start_chains(model, 4000, generator), 15, generator, {.temperatures = temperatures});
    CHECK(z_score(chains.v, (-energies).softmax(0).matmul(states)) < 4.5);
  }
  const auto annealed =
      log_likelihood(model, states, {.method = "ais", .chains = 400, .temperatures = 30}).log_z;
  CHECK(std::abs(annealed.value - (-energies).logsumexp(0).item<double>()) < 4.5 * annealed.error);
  CHECK(check(model, {.objectives = {"pl", "sml", "ml"}}));
}

TEST_CASE(
    "Gaussian groups of unequal sizes, beside other units, have the free energy of one dense Gaussian") {
  const auto group = torch::tensor({0, 1, 0, 2, 0, 1});
  const auto mask = (group == group.unsqueeze(1)).to(torch::kDouble);
  const auto precision = [&](Custom& m) {
    return m["L"].mm(m["L"].t()) * mask + torch::eye(6, torch::kDouble);
  };
  Custom model({real(3)}, {real(6), binary(2)}, {{"W", {3, 6}}, {"U", {3, 2}}, {"L", {6, 6}}},
               [&](Custom& m, auto& v, auto& h) {
                 const auto& y = h["h"];
                 return 0.5 * v.square().sum(1) + ((0.5 * y.mm(precision(m)) - v.mm(m["W"])) * y).sum(1) -
                        (v.mm(m["U"]) * h["g"]).sum(1);
               });
  choose_path(model);
  CHECK(explain(model).order == "'g' unit by unit, then 'h' as a Gaussian in 3 dimensions");
  const auto v = random_visible(model, 4);
  const auto field = v.mm(model["W"]), mean = field.mm(precision(model).inverse());
  CHECK(gap_with_gradient(model, free_energy(model, v),
                          0.5 * v.square().sum(1) - 0.5 * (field * mean).sum(1) +
                              0.5 * (precision(model) / (2 * std::numbers::pi)).logdet() -
                              v.mm(model["U"]).exp().log1p().sum(1)) < 1e-12);
  CHECK(absolute_error(hidden_given(model, v)["h"].mean(), mean) < 1e-12);
  CHECK(check(model, {.objectives = {"sm"}}));
}

TEST_CASE(
    "a joint precision that stops being positive definite is refused at each call, until it is mended") {
  Custom model({real(2)}, {real(2)}, {{"J", {1}}}, [](Custom& m, auto& v, auto& h) {
    const auto& y = h["h"];
    return (0.5 * v.square() + y.square() + m["J"] * y * y.flip(1) - 0.1 * v * y).sum(1);
  });
  choose_path(model);
  const auto v = random_visible(model, 3);
  const auto set_coupling = [&](double value) { model["J"].detach().fill_(value); };
  set_coupling(0.5);
  const auto before = free_energy(model, v);
  set_coupling(3);
  CHECK_THROWS_WITH(free_energy(model, v), ContainsSubstring("positive definite"));
  CHECK_THROWS_WITH(score_terms(model, v), ContainsSubstring("positive definite"));
  CHECK_THROWS_WITH(hidden_given(model, v), ContainsSubstring("positive definite"));
  set_coupling(0.5);
  CHECK(absolute_error(free_energy(model, v), before) < 1e-12);
}

TEST_CASE("coupled units under dropout see one mask in all their states") {
  Tensor mask;
  const auto energy = [&](Custom& m, const Tensor& v, const Hidden& h) {
    return (h["h"] * (v.mm(m["W"]) * mask + h["h"].flip(1))).sum(1);
  };
  Custom noisy({real(2)}, {binary(2)}, {{"W", {2, 2}}}, [&](Custom& m, auto& v, auto& h) {
    mask = torch::rand_like(v).round();
    return energy(m, v, h);
  });
  const auto v = random_visible(noisy, 6);
  const auto derived = free_energy(noisy, v);
  const auto u = v.mm(noisy["W"]) * mask;
  CHECK(absolute_error(derived, -(1 + (-u).exp().sum(1) + (-u.sum(1) - 2).exp()).log()) < 1e-12);
}

TEST_CASE("coupled units with no closed form are sampled, and those with no finite integral are refused") {
  const auto order_for = [](const std::function<Tensor(const Tensor&, const Tensor&)>& term) {
    Custom model({real(1)}, {real(2)}, {{"W", {1}}}, [&](Custom&, auto& v, auto& h) {
      return 0.5 * h["h"].square().sum(1) + term(h["h"].select(1, 0), h["h"].select(1, 1)) +
             v.square().sum(1);
    });
    return explain(model).order;
  };
  CHECK(order_for([](auto& a, auto& b) { return a.pow(3).tanh() * b; }) == "'h' by HMC");
  CHECK(order_for([](auto& a, auto& b) { return a / (1 + b.square()); }) == "'h' by HMC");
  CHECK_THROWS_WITH(order_for([](auto& a, auto& b) { return 2 * a * b; }),
                    ContainsSubstring("positive definite"));
}

}  // namespace harmonium::test
