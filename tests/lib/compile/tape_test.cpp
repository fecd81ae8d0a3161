#include <ATen/Parallel.h>

#include "compile/function.hpp"
#include "derive/derivation.hpp"
#include "ir/var.hpp"
#include "model/cache.hpp"
#include "support/simd.hpp"
#include "util/autograd.hpp"

namespace harmonium::test {
namespace {

using detail::CompiledFunction;
using detail::Var;

/// A program whose first leaf is its input, and whose others are constant matrices.
struct Sketch {
  explicit Sketch(std::vector<Tensor> given) : leaves(std::move(given)) {
    nodes.push_back({program.get(), program->input(leaves[0].size(1))});
    for (size_t i = 1; i < leaves.size(); ++i)
      nodes.push_back(nodes[0].with(program->constant(i, leaves[i].size(0), leaves[i].size(1))));
  }
  std::shared_ptr<CompiledFunction> compiled(const Var& y) const {
    return std::make_shared<CompiledFunction>(program, std::vector{nodes[0].expr},
                                              std::vector<detail::Output>{{y}});
  }
  Tensor operator()(const Var& y) const {
    detail::Constants constants{program, leaves, leaves[0].options()};
    return (*compiled(y))(constants, {leaves[0]})[0];
  }
  std::vector<Tensor> with_gradients(const Tensor& y) const {
    auto all = detail::derivatives(y.sin(), leaves, false);
    all.push_back(y);
    return all;
  }

  std::vector<Tensor> leaves;
  std::shared_ptr<detail::Program> program = std::make_shared<detail::Program>();
  std::vector<Var> nodes;
};

Sketch random_sketch(const std::vector<std::vector<int64_t>>& shapes, torch::ScalarType type) {
  auto generator = make_generator(1);
  std::vector<Tensor> leaves;
  for (const auto& shape : shapes)
    leaves.push_back((torch::randn(shape, generator, type) / std::sqrt(shape[1])).requires_grad_());
  return Sketch(leaves);
}

void require_same_with_any_threads(const Sketch& sketch, const Var& ours, const Tensor& plain) {
  at::set_num_threads(3);
  const auto several = sketch.with_gradients(sketch(ours));
  at::set_num_threads(1);
  const auto actual = sketch.with_gradients(sketch(ours)), expected = sketch.with_gradients(plain);
  for (size_t i = 0; i < actual.size(); ++i) {
    CHECK(relative_error(actual[i], expected[i]) < (plain.scalar_type() == torch::kFloat ? 3e-4 : 1e-12));
    CHECK(actual[i].equal(several[i]));
  }
}

}  // namespace

TEST_CASE(
    "the functions of a fused region match LibTorch's at ordinary and extreme values, on every SIMD target") {
  on_every_simd_target([](torch::ScalarType type) {
    const auto sizes =
        torch::cat({torch::logspace(-44, 38, 400, 10, type), torch::linspace(0, 30, 301, type),
                    torch::tensor({88.0, 89.0, 104.0, 709.0, 711.0, HUGE_VAL, std::nan("")}, type)});
    const auto x = torch::stack({sizes, -sizes});
    const Sketch sketch({x});
    const auto& input = sketch.nodes[0];
    const auto same = [&](const Var& ours, const Tensor& expected) {
      return sketch(ours).allclose(expected, type == torch::kFloat ? 2e-6 : 1e-14,
                                   type == torch::kFloat ? 1e-37 : 1e-300, /*equal_nan=*/true);
    };
    for (const auto& [name, expected] : std::vector<std::pair<const char*, Tensor>>{{"exp", x.exp()},
                                                                                    {"log", x.log()},
                                                                                    {"log1p", x.log1p()},
                                                                                    {"tanh", x.tanh()},
                                                                                    {"sigmoid", x.sigmoid()},
                                                                                    {"silu", x * x.sigmoid()},
                                                                                    {"sign", x.sign()},
                                                                                    {"abs", x.abs()},
                                                                                    {"relu", x.relu()}}) {
      CAPTURE(name);
      CHECK(same(input.call(name), expected));
    }
    CHECK(same(input.softplus(), -torch::log_sigmoid(-x)));
    for (const double exponent : {-2.0, -1.5, -1.0, -0.5, 0.5, 2.0, 2.5, 3.0, 0.3}) {
      CAPTURE(exponent);
      const auto base = 1e-3 + input.call("abs");
      CHECK(same(base.power(exponent), (1e-3 + x.abs()).pow(exponent)));
    }
  });
}

TEST_CASE("a tape's products and sums match autograd on ragged shapes, whatever the threads") {
  on_every_simd_target([](torch::ScalarType type) {
    for (const auto& [rows, columns, units] :
         {std::tuple{1, 1, 1}, {7, 3, 2}, {13, 17, 33}, {251, 9, 70}, {61, 131, 701}}) {
      CAPTURE(rows, columns, units);
      const auto sketch = random_sketch({{rows, columns}, {columns, units}, {1, units}, {1, columns}}, type);
      auto& program = *sketch.program;
      const auto &v = sketch.nodes[0], &W = sketch.nodes[1];
      const auto h = (v.with(program.project(v, W)) + sketch.nodes[2]).call("tanh");
      const auto back = v.with(program.project(h, program.transpose(W))),
                 squares = v.with(program.project(sketch.nodes[3], W * W));
      const auto& x = sketch.leaves;
      const auto plain_h = (x[0].mm(x[1]) + x[2]).tanh();
      require_same_with_any_threads(
          sketch, (back * v).sum() + (h * squares).sum(),
          (plain_h.mm(x[1].t()) * x[0]).sum(1, true) + (plain_h * x[3].mm(x[1].square())).sum(1, true));
    }
  });
}

TEST_CASE("a pairwise reduction and its gradients store none of their terms") {
  const auto chunked = GENERATE(false, true);
  const detail::ForcedThresholds forced(chunked ? std::vector{detail::Threshold::least_chunks}
                                                : std::vector<detail::Threshold>());
  const int64_t rows = 29, units = 37, hidden = 45;
  const auto sketch = random_sketch({{rows, hidden}, {units, hidden}}, torch::kDouble);
  auto& program = *sketch.program;
  const auto sums =
      sketch.nodes[0].with(program.transpose((sketch.nodes[0] + sketch.nodes[1]).softplus().sum()));
  require_same_with_any_threads(sketch, sums,
                                torch::softplus(sketch.leaves[0].unsqueeze(1) + sketch.leaves[1]).sum(2));

  detail::Constants constants{sketch.program, sketch.leaves, sketch.leaves[0].options()};
  const auto tapes = sketch.compiled(sums)->text(constants);
  CAPTURE(tapes);
  // One region over all pairs forwards, and one backwards.
  size_t regions = 0;
  for (auto at = tapes.find("[rows, 37, 45]"); at != std::string::npos;
       at = tapes.find("[rows, 37, 45]", at + 1)) {
    regions += tapes.substr(at, tapes.find('\n', at) - at).find("fused region") != std::string::npos ? 1 : 0;
  }
  CHECK(regions == 2);
}

TEST_CASE("a number that changes at every step takes effect, and is analysed once more") {
  double beta = 1;
  Custom model({real(4)}, {binary(3)}, {{"W", {4, 3}}}, [&](Custom& m, const Tensor& v, const Hidden& h) {
    return 0.5 * v.square().sum(1) / beta + (beta * v.square()).log1p().sum(1) -
           (beta * v.mm(m["W"]) * h["h"]).sum(1);
  });
  const auto v = random_visible(model, 5);
  std::set<std::shared_ptr<detail::Analysis>> analyses;
  for (int step = 0; step < 6; ++step, beta *= 1.3) {
    const auto x = v.clone().requires_grad_();
    const auto F = 0.5 * x.square().sum(1) / beta + (beta * x.square()).log1p().sum(1) -
                   torch::softplus(beta * x.mm(model["W"]), 1, 99).sum(1);
    const auto slope = detail::derivative(F, x, true);
    auto expected = 0.5 * slope.square().sum(1);
    for (int64_t i = 0; i < 4; ++i)
      expected = expected - detail::derivative(slope.select(1, i), x, true).select(1, i);
    const auto loss = mean_score_terms(model, {v}).loss;
    CHECK(relative_error(loss, expected.mean()) < 1e-12);
    CHECK(relative_error(detail::derivative(loss, model["W"], false),
                         detail::derivative(expected.mean(), model["W"], false)) < 1e-11);
    analyses.insert(detail::ModelCache::of(model)->analyses.front());
  }
  CHECK(analyses.size() == 2);
  CHECK(route(model, "score_terms") == "fast");
  // The proof of smoothness rested on its sign.
  beta = -1;
  CHECK_THROWS_AS(score_terms(model, v), Error);
}

TEST_CASE("sweeps on a tape give the chain that single steps do") {
  const auto [name, method] = GENERATE(table<std::string, std::string>(
      {{"rbm", "gibbs"}, {"grbm", "gibbs"}, {"mcrbm", "hmc"}, {"mlp", "hmc"}}));
  const auto model = small_model(name);
  const auto run = [&](bool general) {
    model->force_general_path(general);
    auto generator = make_generator(3);
    return advance(*model, {random_visible(*model, 9)}, 4, generator, {.method = method, .leapfrog_steps = 5})
        .v;
  };
  CHECK(absolute_error(run(false), run(true)) < 1e-9);
}

TEST_CASE("explain lists the tapes of a loss and of its gradient") {
  const auto tapes = explain_tapes(*small_model("pot"));
  for (const auto* part : {"free energy\n forward", "score matching", " backward", "fused region",
                           "matrix product", "outer product"})
    CHECK_THAT(tapes, ContainsSubstring(part));
}

}  // namespace harmonium::test
