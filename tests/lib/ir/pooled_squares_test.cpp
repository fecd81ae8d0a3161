#include <ATen/Parallel.h>

#include "derive/derivation.hpp"
#include "derive/score/pooled_gram.hpp"
#include "support/models.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {

TEST_CASE("pooled squares are found from the structure, and agree with the general path") {
  using Pooled = std::function<Tensor(Custom&, const Tensor&)>;
  const auto [name, found, pooled] = GENERATE(table<std::string, size_t, Pooled>({
      {"plain", 1, [](Custom& m, const Tensor& v) { return v.mm(m["C"]).square(); }},
      {"centred, shifted and scaled", 1,
       [](Custom& m, const Tensor& v) {
         const auto u = ((v - m["a"]) * m["a"].exp()).mm(m["C"]) + m["b"];
         return -0.3 * m["b"].cos() * u.square() + u;
       }},
      {"two gains", 1,
       [](Custom& m, const Tensor& v) { return (v.mm(m["C"]) * m["b"] + 1) * (2 - v.mm(m["C"])); }},
      {"cubes", 0, [](Custom& m, const Tensor& v) { return 0.1 * v.mm(m["C"]).pow(3); }},
      {"bent inputs", 0, [](Custom& m, const Tensor& v) { return v.tanh().mm(m["C"]).square(); }},
      {"two banks", 0, [](Custom& m, const Tensor& v) { return v.mm(m["C"]) * v.mm(m["C"].sin()); }},
  }));
  // An even side has a diagonal that holds each of its entries twice.
  const int64_t columns = name == "plain" ? 8 : 7, rows = 160, filters = 1000, pools = 5;
  CAPTURE(name);
  Custom model({real(columns)}, {binary(pools)},
               {{"C", {columns, filters}}, {"P", {filters, pools}}, {"a", {columns}}, {"b", {filters}}},
               [&](Custom& m, const Tensor& v, const Hidden& h) {
                 return 0.5 * v.square().sum(1) + (0.02 * pooled(m, v).mm(m["P"]) * h["h"]).sum(1);
               });
  const auto v = random_visible(model, rows).requires_grad_();
  auto inputs = model.parameters();
  inputs.push_back(v);
  const auto results = [&] {
    const auto [error, variance, curvature] = score_terms(model, v);
    auto all = detail::derivatives(variance.sin() + error - curvature, inputs, false);
    all.push_back(variance);
    return all;
  };
  REQUIRE(route(model, "score_terms") == "fast");
  REQUIRE(detail::pooled_gram_pays(rows, columns, filters, pools));
  CHECK(detail::Derivation(model).analysis().plan->score_terms().path.value().pooled.size() == found);
  if (found == 0) return;
  const auto fast = results();
  model.force_general_path();
  const auto general = results();
  for (size_t i = 0; i < fast.size(); ++i) CHECK(absolute_error(fast[i], general[i]) < 1e-9);
}

TEST_CASE("a pooled gram matches each row's own Jacobian in several runs and threads") {
  at::set_num_threads(GENERATE(3, 1));
  auto generator = make_generator(12);
  std::vector<Tensor> x;
  for (const auto& [height, width] : {std::pair{50, 40}, {40, 700}, {700, 150}, {40, 150}})
    x.push_back(torch::randn({height, width}, generator, torch::kDouble).requires_grad_());
  const auto weights = torch::randn({50, 150}, generator, torch::kDouble);
  const auto ours = detail::pooled_gram(x[0], x[1], x[2], x[3]);
  const auto plain = ((x[0].mm(x[1]).unsqueeze(1) * x[1]).matmul(x[2]) + x[3]).square().sum(1);
  CHECK(relative_error(ours, plain) < 1e-12);
  const auto actual = detail::derivatives(ours * weights, x, false),
             expected = detail::derivatives(plain * weights, x, false);
  for (size_t i = 0; i < x.size(); ++i) CHECK(relative_error(actual[i], expected[i]) < 1e-12);
}

}  // namespace harmonium::test
