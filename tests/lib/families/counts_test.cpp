#include "families/registry.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

Tensor bilinear(Custom& m, const Tensor& v, const Hidden& h) {
  return -((0.5 * v.mm(m["W"]) + m["b"]) * h["h"]).sum(1) - v.mv(m["a"]);
}
const Custom::Shapes bilinear_shapes{{"W", {2, 3}}, {"a", {2}}, {"b", {3}}};

/// Poisson units on a support of their own, as a user would write them.
class OwnCounts : public Family {
 public:
  explicit OwnCounts(bool declares) : declares_(declares) {}
  std::string name() const override { return "Poisson"; }
  std::string support() const override { return declares_ ? "tally" : "bare tally"; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t states) const override {
    return detail::families_on(unbounded_counts(1).support).front()->conditional(natural, states);
  }
  Tensor log_base_measure(const Tensor& x) const override { return declares_ ? -(x + 1).lgamma() : Tensor(); }

 private:
  bool declares_;
};

}  // namespace

TEST_CASE("the probabilities of visible counts add up to 1") {
  register_family(std::make_shared<OwnCounts>(true));
  const auto units = GENERATE(unbounded_counts(2), counts_up_to(2, 6), Units{"tally", {2}});
  CAPTURE(units.support);
  Custom model({units}, {binary(3)}, bilinear_shapes, bilinear);
  const auto axis = torch::arange(units.support.ends_with('6') ? 7 : 80, torch::kDouble);
  const auto states = torch::cartesian_prod({axis, axis});
  const auto p = (-free_energy(model, states) - log_partition(model)).exp().detach();
  CHECK(std::abs(p.sum().item<double>() - 1) < 1e-9);

  auto generator = make_generator(0);
  const Dataset data(advance(model, start_chains(model, 4000, generator), 100, generator).v);
  CHECK(z_score(data.values, p.matmul(states)) < 4.5);
  const auto exact = log_likelihood(model, data), annealed = log_likelihood(model, data, {"ais", 200, 300});
  CHECK(std::abs(exact.log_likelihood.value - p.xlogy(p).sum().item<double>()) < 4.5 * exact.row_error);
  CHECK(std::abs(annealed.log_z.value - exact.log_z.value) < 4.5 * annealed.log_z.error);
  CHECK(check(model, {.objectives = {"ml", "cd"}}));
  CHECK_THROWS_WITH(score(model, states), ContainsSubstring("no score"));
}

TEST_CASE("a family of counts that declares no base measure gets no likelihood") {
  register_family(std::make_shared<OwnCounts>(false));
  Custom model({{"bare tally", {2}}}, {binary(3)}, bilinear_shapes, bilinear);
  CHECK_THROWS_WITH(log_likelihood(model, Dataset(torch::arange(8).view({4, 2}))),
                    ContainsSubstring("log_base_measure"));
}

TEST_CASE("noise-contrastive estimation recovers the rates of counts") {
  Custom model({unbounded_counts(2)}, {}, {{"a", {2}}},
               [](Custom& m, auto& v, auto&) { return -v.mv(m["a"]); });
  const auto rates = torch::tensor({0.7, 4.0}, torch::kDouble);
  const Dataset data(torch::poisson(rates.expand({4000, 2}), make_generator(0)));
  train(model, *make_objective("nce", model), data, {.epochs = 0, .lbfgs_iterations = 30});
  // Twice the variance of maximum likelihood, since there is as much noise as data.
  CHECK(((model["a"].exp() - rates).abs() < 4.5 * (2 * rates / 4000).sqrt()).all().item<bool>());
  CHECK_THROWS_WITH(to_batch(model, Dataset(torch::full({1, 2}, 0.5))), ContainsSubstring("whole numbers"));
}

TEST_CASE("hidden counts agree with a sum over their values") {
  const bool bounded = GENERATE(false, true);
  const auto visible = GENERATE(binary(2), real(2));
  Custom model(
      {visible}, {bounded ? counts_up_to(3, 5) : unbounded_counts(3)}, bilinear_shapes,
      [](Custom& m, auto& v, auto& h) { return bilinear(m, v.tanh(), h) + 0.5 * v.square().sum(1); });
  const auto v = random_visible(model, 4);
  const auto x = torch::arange(bounded ? 6 : 100, torch::kDouble);
  const auto measure = -(x + 1).lgamma() + (bounded ? std::log(120) - (6 - x).lgamma() : 0 * x);
  const auto eta = 0.5 * v.tanh().mm(model["W"]) + model["b"];
  CHECK(absolute_error(free_energy(model, v), 0.5 * v.square().sum(1) - v.tanh().mv(model["a"]) -
                                                  (eta.unsqueeze(2) * x + measure).logsumexp(2).sum(1)) <
        1e-10);
  CHECK(check(model, {.objectives = {visible.discrete() ? "pl" : "sm"}}));
}

TEST_CASE("an energy that repeats the base measure is told so") {
  Custom model({binary(2)}, {unbounded_counts(3)}, bilinear_shapes,
               [](Custom& m, auto& v, auto& h) { return bilinear(m, v, h) + (h["h"] + 1).lgamma().sum(1); });
  CHECK_THROWS_WITH(explain(model), ContainsSubstring("leave that out"));
}

}  // namespace harmonium::test
