#include <torch/csrc/autograd/custom_function.h>
#include <unistd.h>

#include "model/layer.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// An energy over three real units that reads `W`, however that was made.
struct Slipped : Model {
  Tensor W, offset = torch::zeros({});

  explicit Slipped(const std::function<void(Slipped&)>& make) {
    visible("v", real(3));
    register_parameter("scale", torch::ones({}));
    make(*this);
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return named_parameters()["scale"] * v.mm(W).tanh().sum(1) + 0.5 * v.square().sum(1);
  }
};

void train_briefly(Model& model, const std::string& objective = "sm", bool checked = true) {
  train(model, *make_objective(objective, model), random_visible(model, 20),
        {.epochs = 1, .self_check = checked});
}

std::string warnings_of(const std::function<void()>& work) {
  const Scratch scratch;
  const int original = dup(STDERR_FILENO);
  REQUIRE(std::freopen((scratch / "stderr").c_str(), "w", stderr) != nullptr);
  work();
  std::fflush(stderr);
  dup2(original, STDERR_FILENO);
  close(original);
  std::ifstream file(scratch / "stderr");
  return {std::istreambuf_iterator<char>(file), {}};
}

using Term = Tensor (*)(Custom&, const Tensor&);

Custom with_energy(const Units& units, Term term) {
  return {{units}, {}, {{"W", {3, 3}}, {"a", {3}}}, [term](Custom& m, auto& v, auto&) {
            return term(m, v).sum(1);
          }};
}

}  // namespace

TEST_CASE("train refuses a tensor that stands in for a parameter") {
  const auto make = GENERATE(
      as<void (*)(Slipped&)>(),
      [](Slipped& m) { m.W = 0.3 * m.register_parameter("W", torch::randn({3, 2})); },
      [](Slipped& m) { m.W = m.register_parameter("W", torch::randn({2, 3})).t(); },
      [](Slipped& m) { m.W = m.register_parameter("W", torch::randn({3, 2})).detach().clone(); });
  Slipped model(make);
  CHECK_NOTHROW(score_terms(model, random_visible(model, 2)));
  CHECK_THROWS_WITH(train_briefly(model, "sm", GENERATE(true, false)),
                    ContainsSubstring("model 'Slipped'") && ContainsSubstring("parameter 'W'") &&
                        ContainsSubstring("register_parameter"));
}

TEST_CASE("train refuses a parameter that was never registered") {
  Slipped model([](Slipped& m) { m.W = torch::randn({3, 2}).requires_grad_(); });
  CHECK_NOTHROW(score_terms(model, random_visible(model, 2)));
  CHECK_THROWS_WITH(train_briefly(model), ContainsSubstring("model 'Slipped'") &&
                                              ContainsSubstring("[3, 2]") &&
                                              ContainsSubstring("not registered"));
  model.to(torch::kDouble);
  CHECK_THROWS_WITH(explain(model), ContainsSubstring("model 'Slipped'") &&
                                        ContainsSubstring("must be registered") &&
                                        !ContainsSubstring("frame #"));
}

TEST_CASE("an unused parameter and an unregistered constant get warnings") {
  Slipped model([](Slipped& m) {
    m.W = torch::randn({3, 2});
    m.register_parameter("spare", torch::zeros({4}));
  });
  CHECK_THAT(warnings_of([&] { train_briefly(model); }),
             ContainsSubstring("never uses its parameter 'spare'") &&
                 ContainsSubstring("unregistered constant of shape [3, 2]") &&
                 !ContainsSubstring("could not run"));
}

TEST_CASE("train refuses an energy that provably cannot be normalised") {
  const auto [units, term] = GENERATE(values<std::tuple<Units, Term>>(
      {{real(3), +[](Custom&, const Tensor& v) { return -0.5 * v.square(); }},
       {real(3), [](Custom& m,
                    const Tensor& v) { return torch::softplus(v.mm(m["W"])) - (v / m["a"].exp()).square(); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v * m["a"] - torch::softplus(v.mm(m["W"])); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.mm(m["W"]).tanh(); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.mm(m["W"]).square() - 0.01 * v.pow(4); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.square() + m["a"] * v.pow(3); }},
       {real(3), +[](Custom& m, const Tensor& v) { return (v * m["a"]).slice(1, 0, 2).square(); }},
       {positive(3), +[](Custom& m, const Tensor& v) { return -v * m["a"].exp(); }}}));
  auto model = with_energy(units, term);
  CHECK_NOTHROW(score(model, random_visible(model, 2)));
  CHECK_THROWS_WITH(train_briefly(model, "dsm"), ContainsSubstring("model 'Custom' cannot be normalised"));
  CHECK_NOTHROW(train_briefly(model, "dsm", false));
}

TEST_CASE("an energy that some parameters normalise is trained") {
  const auto [units, term] = GENERATE(values<std::tuple<Units, Term>>(
      {{real(3), +[](Custom& m, const Tensor& v) { return m["a"] * v.square(); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.mm(m["W"]) * v - v.exp().log1p(); }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.pow(4) - v.mm(m["W"]).square(); }},
       {real(3), +[](Custom& m, const Tensor& v) { return torch::softplus(v.mm(m["W"])) * m["a"]; }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.mm(m["W"]).abs() + v * m["a"]; }},
       {real(3), +[](Custom& m, const Tensor& v) { return v.mm(m["W"]).square().log1p(); }},
       {positive(3), +[](Custom& m, const Tensor& v) { return v * m["a"]; }}}));
  auto model = with_energy(units, term);
  CHECK_NOTHROW(train_briefly(model, "dsm"));
}

TEST_CASE("the self-check stops a wrong gradient, and names the parameter") {
  auto model = with_energy(real(3), [](Custom& m, const Tensor& v) {
    return v.mm(m["W"]).tanh() * (m["a"] + 0.01 * m["a"].detach()) + v.square();
  });
  if (GENERATE(false, true)) model.to(torch::kFloat);
  CHECK_THROWS_WITH(train_briefly(model), ContainsSubstring("model 'Custom' fails its self-check") &&
                                              ContainsSubstring("gradient of 'a'") &&
                                              ContainsSubstring("--no-self-check"));
  CHECK_NOTHROW(train_briefly(model, "sm", false));
}

TEST_CASE("the self-check stops an objective with a wrong gradient") {
  struct Halved : Objective {
    Traits traits() const override { return {}; }
    Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
      const auto energy = free_energy(model, batch.values);
      return {(energy * energy.detach()).mean()};
    }
  } objective;
  const auto model = small_model("rbm");
  CHECK_THROWS_WITH(self_check(*model, objective, {random_visible(*model, 8)}),
                    ContainsSubstring("model 'rbm' fails"));
}

TEST_CASE("both checks run the code that only large batches take") {
  struct WrongInChunks : Objective {
    Traits traits() const override { return {}; }
    Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
      const auto energy = free_energy(model, batch.values).mean();
      const bool chunked = detail::chunk_size(batch.values.size(0), 100) < batch.values.size(0);
      return {chunked ? 1.01 * energy - 0.01 * energy.detach() : energy};
    }
  } objective;
  const auto model = small_model("rbm");
  CHECK_THROWS_WITH(self_check(*model, objective, {random_visible(*model, 8)}),
                    ContainsSubstring("a large batch"));
  CHECK(!check(*model, objective));
}

TEST_CASE("an objective's first call refuses a stale copy, and warns of an improper density") {
  auto generator = make_generator(0);
  Slipped stale([](Slipped& m) { m.W = 0.3 * m.register_parameter("W", torch::randn({3, 2})); });
  CHECK_THROWS_WITH((*make_objective("sm", stale))(stale, {random_visible(stale, 2)}, generator),
                    ContainsSubstring("in place of its parameter 'W'"));
  auto improper =
      with_energy(real(3), [](Custom& m, const Tensor& v) { return (v * m["a"]).slice(1, 1).square(); });
  CHECK_THAT(warnings_of([&] {
               (*make_objective("sm", improper))(improper, {random_visible(improper, 2)}, generator);
             }),
             ContainsSubstring("cannot be normalised: its energy does not depend on visible unit 0"));
}

TEST_CASE("a run that is vouched for says so in its folder, and to explain") {
  const Scratch scratch;
  const auto data = scratch.save("x.npy", torch::randn({20, 2}, make_generator(0)));
  run({"train", "--model", "pot", "--data", data, "--epochs", "1", "--assume-smooth", "--out",
       scratch / "run"})
      .ok();
  CHECK(run({"explain", "--params", scratch / "run", "--json"}).json()["assumed_smooth"] == true);
  CHECK(run({"explain", "--model", "pot", "--json"}).json()["assumed_smooth"] == false);
}

TEST_CASE("the self-check passes every built-in pairing, and changes nothing") {
  for (const auto& name : model_names()) {
    for (const auto& objective_name : objective_names(*small_model(name))) {
      CAPTURE(name, objective_name);
      std::vector<NamedTensors> results;
      for (const bool checked : {false, true}) {
        const auto model = small_model(name, {}, 0.2);
        model->to(torch::kFloat);
        const auto objective = make_objective(objective_name, *model);
        const Batch batch{random_visible(*model, 10)};
        if (checked)
          CHECK_THAT(warnings_of([&] { self_check(*model, *objective, batch); }),
                     !ContainsSubstring("model"));
        auto generator = make_generator(0);
        const auto loss = (*objective)(*model, batch, generator).value;
        loss.backward();
        results.push_back(
            {{"loss", loss}, {"gradient", model->parameters().front().grad()}, {"draw", torch::rand({})}});
      }
      for (const auto& [key, value] : results[0]) CHECK(value.equal(results[1].at(key)));
    }
  }
}

TEST_CASE("explain gives each quantity's cost in words") {
  CHECK(explain(*small_model("grbm")).routes.at("score_terms").cost == "two matrix products");
  Custom rectified({binary(784)}, {positive(20)}, {{"W", {784, 20}}}, [](Custom& m, auto& v, auto& h) {
    return (0.5 * h["h"].square() - v.mm(m["W"]) * h["h"]).sum(1);
  });
  CHECK_THAT(explain(rectified).routes.at("flip_differences").cost, ContainsSubstring("by interpolation"));
}

TEST_CASE("a fast path that would be slower is not taken") {
  // Sixteen routes lead from v to one value, and each pair of them takes a product.
  Custom branched({real(1)}, {}, {{"W", {1, 3000}}}, [](Custom& m, const Tensor& v, auto&) {
    auto x = v.mm(m["W"]);
    for (int branch = 1; branch < 16; ++branch) x = x + (v + branch).sin().mm(m["W"] * branch);
    return (((x.tanh() * x).tanh() * x).tanh() * x).sum(1);
  });
  CHECK_THAT(route(branched, "score_terms"), ContainsSubstring("general: the fast path would be slower"));
  CHECK(route(branched, "score") == "fast");
}

}  // namespace harmonium::test
