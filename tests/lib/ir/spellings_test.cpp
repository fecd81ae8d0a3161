#include <torch/nn/modules/linear.h>

#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("the RBM energy takes the fast path however it is written") {
  torch::nn::Linear layer(6, 4);
  const std::map<std::string, Custom::Energy> couplings{
      {"v.matmul(W)", [](Custom& m, auto& v, auto& h) { return (v.matmul(m["W"]) * h["h"]).sum(1); }},
      {"h.matmul(W.t())",
       [](Custom& m, auto& v, auto& h) { return (v * h["h"].matmul(m["W"].t())).sum(-1); }},
      {"linear",
       [](Custom& m, auto& v, auto& h) { return (torch::linear(v, m["W"].t(), m["b"]) * h["h"]).sum(1); }},
      {"nn::Linear", [&](Custom&, auto& v, auto& h) { return (layer(v) * h["h"]).sum(1); }},
      {"einsum",
       [](Custom& m, auto& v, auto& h) { return torch::einsum("bi,ij,bj->b", {v, m["W"], h["h"]}); }},
      {"columns", [](Custom& m, auto& v, auto& h) { return (m["W"].t().mm(v.t()) * h["h"].t()).sum(0); }},
      {"outer product", [](Custom& m, auto& v,
                           auto& h) { return (v.unsqueeze(2) * m["W"] * h["h"].unsqueeze(1)).sum({1, 2}); }},
      {"bmm", [](Custom& m, auto& v,
                 auto& h) { return v.unsqueeze(1).matmul(m["W"]).bmm(h["h"].unsqueeze(2)).view({-1}); }},
      {"halves",
       [](Custom& m, auto& v, auto& h) {
         const auto parts = v.chunk(2, 1);
         return (torch::cat({parts[1], 2 * parts[0] - 1}, 1).mm(m["W"]) * h["h"]).mean(1);
       }},
      {"in place", [](Custom& m, auto& v, auto& h) {
         auto total = torch::zeros({v.size(0)}, v.options());
         total += ((1 - v).mm(m["W"]).mul_(h["h"])).sum(1);
         return total;
       }}};
  for (const auto& [name, coupling] : couplings) {
    CAPTURE(name);
    Custom model({binary(6)}, {binary(4)}, {{"W", {6, 4}}, {"a", {6}}, {"b", {4}}},
                 [&](Custom& m, auto& v, auto& h) {
                   return -coupling(m, v, h) - v.matmul(m["a"]) - (h["h"] * m["b"]).sum(1);
                 });
    model.register_module("layer", layer)->to(torch::kDouble);
    for (const auto* quantity : {"free_energy", "visible_given"}) {
      if (name != "outer product") CHECK(route(model, quantity) == "fast");
    }
    CHECK(route(model, "flip_differences") == "fast");
    CHECK(check(model, {.objectives = {"pl"}}));
  }
}

TEST_CASE("the built-in continuous models take the fast path") {
  const auto model = small_model(GENERATE("grbm", "mpot", "pot", "mcrbm", "mlp"));
  CHECK(route(*model, "score_terms") == "fast");
  CHECK(route(*model, "score") == "fast");
}

TEST_CASE("pairwise energies take the fast path for flips") {
  CHECK(route(*small_model(GENERATE("ising", "potts")), "flip_differences") == "fast");
}

TEST_CASE("explain names the operation that blocks a fast path") {
  Custom unknown({real(3)}, {}, {{"W", {3, 2}}},
                 [](Custom& m, auto& v, auto&) { return v.mm(m["W"]).as_strided({v.size(0)}, {2}).cos(); });
  CHECK_THAT(route(unknown, "score_terms"), ContainsSubstring("general: 'as_strided'"));
  CHECK(check(unknown));

  Custom bits({binary(3)}, {}, {{"W", {3, 2}}},
              [](Custom& m, auto& v, auto&) { return v.mm(m["W"]).as_strided({v.size(0)}, {2}).cos(); });
  CHECK_THAT(route(bits, "flip_differences"), ContainsSubstring("general: 'as_strided'"));

  Custom deep({binary(3)}, {one_hot(1, 2)}, {{"W", {3, 2}}},
              [](Custom& m, auto& v, auto& h) { return (v.mm(m["W"]).tanh() * h["h"].flatten(1)).sum(1); });
  CHECK(route(deep, "flip_differences") == "fast");
  CHECK(route(deep, "free_energy") == "fast");
  CHECK(check(deep));
}

}  // namespace harmonium::test
