// Losses that are solved in place of epochs.
#include "files/bytes.hpp"
#include "harmonium/runs.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// E = ½v′Pv, where P is `of` a parameter. Score matching then gives the inverse of the rows' second moment.
struct Precision : Model {
  Tensor A;
  std::function<Tensor(const Tensor&)> of;
  explicit Precision(std::function<Tensor(const Tensor&)> function) : of(std::move(function)) {
    visible("v", real(4));
    A = register_parameter("A", torch::eye(4, torch::kDouble));
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override { return 0.5 * (v.matmul(of(A)) * v).sum(1); }
};

Tensor chained_rows(int64_t count) {
  return torch::randn({count, 4}, make_generator(0), torch::kDouble).cumsum(1);
}

}  // namespace

TEST_CASE("a linear energy is solved to the closed form, and any other gets epochs") {
  const auto rows = chained_rows(500);
  Precision linear([](const Tensor& A) { return (A.triu() + A.triu(1).t()) / 2; });
  const auto summary = train(linear, *make_objective("sm", linear), rows);
  CHECK(summary.history.size() < 30);
  CHECK(absolute_error(linear.of(linear.A), (rows.t().mm(rows) / 500).inverse()) < 1e-7);

  Precision squared([](const Tensor& A) { return A.mm(A.t()); });
  CHECK_THROWS_WITH(train(squared, *make_objective("sm", squared), rows, {.solve = 10}),
                    ContainsSubstring("not seen to be linear"));
  CHECK(train(linear, *make_objective("sm", linear), rows, {.epochs = 2}).reason == "all epochs done");
  CHECK_THROWS_WITH(train(linear, *make_objective("sm", linear), rows.slice(0, 0, 2)),
                    ContainsSubstring("falls without bound"));
}

TEST_CASE("the proximal solver reaches the minimum of L-BFGS, with the same zeros") {
  const auto rows = chained_rows(2000);
  Precision solved(std::identity{}), searched(std::identity{});
  const std::vector<Penalty> penalties{{"A", Penalty::Kind::l1, 200}, {"A", Penalty::Kind::l2, 5}};
  CHECK(train(solved, *make_objective("sm", solved), rows, {.penalties = penalties}).reason ==
        "the quadratic loss is solved");
  train(searched, *make_objective("sm", searched), rows,
        {.epochs = 0, .lbfgs_iterations = 500, .penalties = penalties});
  CHECK(absolute_error(solved.A, searched.A) < 1e-5);
  CHECK((solved.A == 0).any().item<bool>());
  CHECK((solved.A == 0).equal(searched.A == 0));
}

TEST_CASE("a solver's run resumes to the bit") {
  const Scratch scratch;
  RunSpec spec;
  spec.model.name = "torus-graph";
  spec.data.source = scratch.save("phases.npy", chained_rows(1000).remainder(6.28));
  spec.data.validation = "none";
  spec.out = scratch / "whole";
  spec.resume = true;
  if (GENERATE(false, true)) spec.group = {"J=30"};
  CHECK(train_run(spec).training.history.size() > 5);
  spec.out = scratch / "resumed";
  int passes = 0;
  CHECK(!train_run(spec, {.should_stop = [&] { return ++passes == 3; }}).finished);
  CHECK(train_run(spec).finished);
  CHECK((detail::read_file(scratch / "resumed/model.safetensors") ==
         detail::read_file(scratch / "whole/model.safetensors")));
}

}  // namespace harmonium::test
