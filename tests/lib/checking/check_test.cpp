#include <sstream>

#include "families/registry.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

class Planted : public Objective {
 public:
  explicit Planted(std::function<Tensor(Model&, const Tensor&)> per_row) : per_row_(std::move(per_row)) {}
  Traits traits() const override { return {}; }
  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    return {batch.mean(per_row_(model, batch.values))};
  }

 private:
  std::function<Tensor(Model&, const Tensor&)> per_row_;
};

/// `value`, with `slope` as its derivative by `x`.
Tensor with_slope(const Tensor& value, const Tensor& slope, const Tensor& x) {
  return value.detach() + slope.detach() * (x - x.detach());
}

std::string printed(const CheckReport& report) { return (std::ostringstream() << report).str(); }

/// A Gaussian whose variance has the wrong sign.
class FaultyFamily : public Family {
 public:
  std::string name() const override { return "faulty"; }
  std::string support() const override { return "line"; }
  std::vector<Tensor> statistics(const Tensor& x) const override { return gaussian_->statistics(x); }
  std::vector<double> probe_points() const override { return gaussian_->probe_points(); }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t states) const override {
    return std::make_unique<Faulty>(gaussian_->conditional(natural, states));
  }

 private:
  struct Faulty : Conditional {
    explicit Faulty(std::unique_ptr<Conditional> sound) : inner(std::move(sound)) {}
    Tensor sample(Generator& generator) const override { return inner->sample(generator); }
    Tensor log_normaliser() const override { return inner->log_normaliser(); }
    Tensor expected_statistic(int64_t s) const override { return inner->expected_statistic(s); }
    Tensor covariance(int64_t i, int64_t j) const override { return -inner->covariance(i, j); }
    std::unique_ptr<Conditional> inner;
  };
  std::shared_ptr<const Family> gaussian_ = detail::families_on("real").front();
};

}  // namespace

TEST_CASE("the check catches a detached moment") {
  const auto model = small_model("grbm");
  const bool detached = GENERATE(false, true);
  Planted objective([&](Model& m, const Tensor& v) {
    const auto code = encode(m, v);
    return (v - decode(m, detached ? code.detach() : code)).square().sum(1);
  });
  const auto report = check(*model, objective);
  CHECK(static_cast<bool>(report) == !detached);
  if (detached) CHECK_THAT(printed(report), ContainsSubstring("FAILED") && ContainsSubstring("]: "));
}

TEST_CASE("the check catches a wrong sign in a gradient") {
  const auto model = small_model("rbm");
  const double sign = GENERATE(1, -1);
  Planted objective([&](Model& m, const Tensor& v) {
    const auto log_u = flip_differences(m, v);
    return with_slope(-torch::log_sigmoid(log_u), -sign * (-log_u).sigmoid(), log_u).sum(1);
  });
  CHECK(static_cast<bool>(check(*model, objective)) == (sign == 1));
}

TEST_CASE("the check catches the misprint in Marlin et al.'s equation 3.26") {
  const auto model = small_model("rbm");
  const bool as_printed = GENERATE(false, true);
  Planted objective([&](Model& m, const Tensor& v) {
    const auto log_u = flip_differences(m, v);
    const auto u = log_u.exp();
    return with_slope(u.pow(-2) - 2 * u, -2 * (as_printed ? u.pow(-2) - u : u.pow(-2) + u), log_u).sum(1);
  });
  CHECK(static_cast<bool>(check(*model, objective)) == !as_printed);
}

TEST_CASE("the check catches a wrong sign in a family") {
  register_family(std::make_shared<FaultyFamily>());
  Custom model({real(2)}, {{"line", {2}}}, {{"W", {2, 2}}}, [](Custom& m, auto& v, auto& h) {
    return ((h["h"] - v.mm(m["W"])).square() + v.square()).sum(1);
  });
  std::set<std::string> failed;
  for (const auto& row : check(model).rows) {
    if (row.status == "FAILED") failed.insert(row.check);
  }
  CHECK(failed == std::set<std::string>{"p(h|v) and F by integration", "theorem against direct form"});
}

TEST_CASE("the check leaves the model as it was") {
  const auto model = make_model("rbm", {{"columns", 4}, {"hidden", 3}});
  const auto before = parameter(*model, "W").clone();
  CHECK(check(*model));
  CHECK(parameter(*model, "W").equal(before));
}

}  // namespace harmonium::test
