#include "device/simulated_device.hpp"
#include "model/layer.hpp"
#include "rows/visible_data.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "training/trainer.hpp"
#include "util/autograd.hpp"

#include <fcntl.h>
#include <torch/version.h>
#include <unistd.h>
#include <catch2/generators/catch_generators_range.hpp>
#include "files/bytes.hpp"

namespace harmonium::test {
namespace {

struct NoisyGaussian : Model {
  explicit NoisyGaussian(const Options& o) : mean(register_parameter("mean", torch::zeros({o.columns()}))) {
    visible("v", real(o.columns()));
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return 0.5 * (v - mean - torch::randn_like(mean)).square().sum(1);
  }
  Tensor penalty(const Batch& /*batch*/) override { return mean.dot(torch::randn_like(mean)); }
  Tensor mean;
};

/// The worst relative difference between weights that were trained on the device and on the CPU.
double gap_after_training(torch::ScalarType type) {
  double worst = 0;
  for (const auto& [name, objective] : {std::pair("rbm", "pl"), {"mpot", "sm"}, {"conv-grbm", "sm"}}) {
    const auto here = small_model(name, {}, 0.3), there = on_device(name);
    const auto start = parameter(*here, "W").clone();
    const auto rows = rows_for(*here, 20);
    for (const auto& model : {here, there}) {
      model->to(type);
      train(*model, *make_objective(objective, *model), rows,
            {.epochs = 3, .batch = 5, .optimiser = "sgd", .initialise = false});
    }
    CHECK(parameter(*there, "W").device() == test_device());
    worst =
        std::max(worst, relative_error(parameter(*there, "W").cpu() - start, parameter(*here, "W") - start));
  }
  return worst;
}

int command(Words words) {
  words.insert(words.begin(), "harmonium");
  words.insert(words.end(), {"--device", test_device().str()});
  std::vector<const char*> pointers;
  for (const auto& word : words) pointers.push_back(word.c_str());
  return run_cli(static_cast<int>(pointers.size()), pointers.data());
}

}  // namespace

TEST_CASE("device: a real GPU trains to the CPU's parameters, in either type") {
  if (!test_device().is_cuda()) SKIP("there is no GPU, so the other device tests ran on a simulated one");
  const Warnings warnings;
  CHECK(gap_after_training(torch::kDouble) < 1e-9);
  CHECK(gap_after_training(torch::kFloat) < 1e-3);
  CHECK_THAT(warnings.text, !ContainsSubstring("slower"));
}

TEST_CASE("device: training gives the CPU's parameters") { CHECK(gap_after_training(torch::kDouble) < 1e-9); }

TEST_CASE("device: noise that an energy draws there follows the seed, and resumes") {
  register_model<NoisyGaussian>("noisy-gaussian");
  const Scratch scratch;
  const auto data = scratch.save("data.npy", torch::randn({12, 3}, make_generator(3)));
  const auto trained = [&](const std::string& folder, const char* seed, const char* epochs) {
    torch::rand({5}, test_device());  // Whatever the process drew before must not matter.
    REQUIRE(command({"train", "--model", "noisy-gaussian", "--objective", "dsm", "--data", data, "--batch",
                     "4", "--seed", seed, "--epochs", epochs, "--out", scratch / folder, "--resume"}) == 0);
    return parameter(*load_model(scratch / folder).model, "mean");
  };
  const auto whole = trained("whole", "1", "2");
  CHECK(!trained("parts", "1", "1").equal(whole));
  CHECK(trained("parts", "1", "2").equal(whole));
  CHECK(!trained("other", "2", "2").equal(whole));
}

TEST_CASE("device: the simulation refuses what a GPU refuses, and counts copies that block") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const auto x = torch::ones({2}, test_device());
  CHECK_THROWS(x + torch::ones({2}));
  CHECK_THROWS(torch::rand({2}, make_generator(0), x.options()));
  const auto before = simulation().waits;
  CHECK((x + x).sum().item<double>() == 4);
  CHECK(x.cpu().size(0) == 2);
  CHECK(simulation().waits == before + 2);
  torch::ones({2}).to(test_device());
  CHECK(simulation().waits == before + 3);
}

TEST_CASE("device: every objective gives the CPU's loss and gradient for the same draws") {
  const auto name = GENERATE(from_range(model_names()));
  const auto there = on_device(name), here = small_model(name, {}, 0.3);
  const auto v = random_visible(*here, 6);
  for (const auto& objective_name : objective_names(*here)) {
    CAPTURE(name, objective_name);
    const auto host = make_objective(objective_name, *here), device = make_objective(objective_name, *there);
    const Batch batch{v.to(test_device())};
    host->start(*here, {v});
    device->start(*there, batch);
    for (const auto& [key, value] : detail::named_state(*host))
      set_values(detail::named_state(*device).at(key), value);
    auto generator = make_generator(1);
    auto draws = host->draw(*here, {v}, generator);
    const auto expected = host->evaluate(*here, {v}, draws).value;
    for (auto& [key, value] : draws) value = value.to(test_device());
    const auto actual = device->evaluate(*there, batch, draws).value;
    CHECK(absolute_error(actual.cpu(), expected) < 1e-9);
    const auto wanted = detail::derivatives(expected, here->parameters(), false);
    const auto got = detail::derivatives(actual, there->parameters(), false);
    for (size_t i = 0; i < got.size(); ++i)
      CHECK(absolute_error(got[i].cpu(), wanted[i]) < 1e-9 * (1 + wanted[i].abs().max().item<double>()));
  }
}

TEST_CASE("device: no training step waits for a copy, in either direction") {
  const auto name = GENERATE(from_range(model_names()));
  const bool general = GENERATE(false, true);
  for (const auto& objective_name : objective_names(*on_device(name))) {
    CAPTURE(name, objective_name, general);
    const auto model = on_device(name);
    model->force_general_path(general);
    auto options = Options();
    // Decoding coupled units is an iteration, which must see whether it has converged.
    if ((objective_name == "dae" || objective_name == "cae") && explain(*model).visible_families.empty())
      continue;
    if (objective_name == "pl" && detail::uniform_discrete_units(model->visible_layer()))
      options.set("flips", 2);
    if (objective_name == "sml") options.set("temperatures", 2);
    if (objective_name == "sml" || objective_name == "fpcd") options.set("chains", 4);
    if (objective_name == "cd" || options.has("chains")) options.set("leapfrog", 2);
    const auto objective = make_objective(objective_name, *model, options);
    // Such an objective takes no steps: it runs a whole epoch on the CPU.
    if (objective->traits().updates_itself) continue;
    detail::Trainer trainer(*model, *objective, rows_for(*model, 12),
                            {.epochs = 1, .batch = 4, .self_check = false});
    trainer.advance();  // measures the start
    trainer.advance();  // meets the batch's size
    const auto before = simulation().waits;
    trainer.advance();
    CHECK(simulation().waits == before);
    CHECK(trainer.step() == 2);
  }
}

TEST_CASE("device: samplers and annealing reach the enumerated distribution") {
  const auto exact = small_model("rbm", {}, 0.3), model = on_device("rbm");
  const auto mean = exact_probabilities(*exact).matmul(all_states(exact->visible_layer()));
  auto generator = make_generator(2);
  for (const auto* method : {"gibbs", "single-site"}) {
    const auto chains =
        advance(*model, start_chains(*model, 2000, generator), 10, generator, {.method = method});
    CHECK(z_score(chains.v.cpu(), mean) < 4.5);
  }
  const auto annealed =
      log_likelihood(*model, rows_for(*model, 50), {.method = "ais", .chains = 200, .temperatures = 100});
  CHECK(std::abs(annealed.log_z.value - log_partition(*exact).item<double>()) < 4.5 * annealed.log_z.error);

  const auto continuous = on_device("grbm");
  const auto by_hmc = log_likelihood(*continuous, rows_for(*continuous, 50),
                                     {.method = "ais", .chains = 200, .temperatures = 30});
  CHECK(std::abs(by_hmc.log_z.value - log_partition(*continuous).item<double>()) < 4.5 * by_hmc.log_z.error);
}

TEST_CASE("device: a check that waited still stops training, before anything is kept") {
  const auto model = on_device("grbm");
  const auto objective = make_objective("sm", *model);
  CHECK_THROWS_WITH(train(*model, *objective, rows_for(*model, 40),
                          {.epochs = 2, .batch = 4, .optimiser = "sgd", .learning_rate = 1e6}),
                    ContainsSubstring("diverged by step 10"));
  for (const auto& values : model->parameters()) CHECK(values.isfinite().all().item<bool>());
}

TEST_CASE("device: TF32 is off inside a derived quantity, and the user's setting is left as it was") {
  auto& context = at::globalContext();
  const auto allowed = [&] {
    int count = 0;
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 10
    for (const auto operation : {at::Float32Op::MATMUL, at::Float32Op::CONV})
      count +=
          context.float32Precision(at::Float32Backend::CUDA, operation) == at::Float32Precision::TF32 ? 1 : 0;
#else
    count = (context.allowTF32CuBLAS() ? 1 : 0) + (context.allowTF32CuDNN() ? 1 : 0);
#endif
    return count;
  };
  std::set<int> seen;
  Custom model({real(3)}, {}, {{"a", {3}}}, [&](Custom& m, const Tensor& v, const Hidden&) {
    seen.insert(allowed());
    return (v - m["a"]).square().sum(1);
  });
  model.to(test_device());
  model.force_general_path(true);
  const auto v = random_visible(model, 4);
  context.setAllowTF32CuBLAS(true);
  const bool asked = GENERATE(false, true);
  setenv("HARMONIUM_TF32", asked ? "1" : "0", 1);
  score_terms(model, v);
  unsetenv("HARMONIUM_TF32");
  CHECK(seen == std::set{asked ? 2 : 0});
  CHECK(allowed() == 2);
  CHECK(context.allowTF32CuBLAS());
  CHECK(!context.deterministicCuDNN());
  context.setAllowTF32CuBLAS(false);
}

TEST_CASE("device: running out of memory is a clear error, and the run resumes from its checkpoint") {
  if (test_device().is_cuda()) SKIP("a real GPU is used");
  const Scratch scratch;
  const auto data =
      scratch.save("data.npy", (torch::randn({40, 4}, make_generator(3)) > 0).to(torch::kFloat));
  const auto trained = [&](const std::string& folder, const char* epochs) {
    return command({"train", "--model", "rbm", "--hidden", "2", "--objective", "pl", "--data", data,
                    "--batch", "4", "--epochs", epochs, "--out", scratch / folder, "--resume"});
  };
  REQUIRE(trained("whole", "3") == 0);
  REQUIRE(trained("parts", "1") == 0);
  std::filesystem::copy(scratch / "parts", scratch / "copy");
  const auto before = simulation().allocations;
  REQUIRE(trained("copy", "3") == 0);
  const auto needed = simulation().allocations - before;
  // It strikes while the model is made, analysed, restored, stepped, captured or measured.
  for (int64_t twelfths = 0; twelfths < 12; ++twelfths) {
    CAPTURE(twelfths);
    simulation().allocations_left = needed * twelfths / 12;
    const int usual = dup(STDERR_FILENO),
              log = open((scratch / "errors").c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    dup2(log, STDERR_FILENO);
    const int status = trained("parts", "3");
    dup2(usual, STDERR_FILENO);
    close(usual);
    close(log);
    simulation().allocations_left = -1;
    CHECK(status == 1);
    CHECK_THAT(detail::read_file(scratch / "errors"),
               ContainsSubstring("out of memory; use a smaller batch"));
  }
  REQUIRE(trained("parts", "3") == 0);
  CHECK(parameter(*load_model(scratch / "parts").model, "W")
            .equal(parameter(*load_model(scratch / "whole").model, "W")));
}

TEST_CASE("device: every command runs, and a run moves to the CPU") {
  const bool real = GENERATE(false, true);
  const Scratch scratch;
  const auto noise = torch::randn({40, 2, 2}, make_generator(3));
  const auto data = scratch.save("data.npy", real ? noise : (noise > 0).to(torch::kFloat));
  const auto labels = scratch.save("labels.npy", torch::arange(40) % 2);
  const Words training{
      "train",  "--model", real ? "grbm" : "rbm", "--hidden", "2",     "--objective",   real ? "sm" : "sml",
      "--data", data,      "--validation",        "0.2",      "--out", scratch / "run", "--resume"};
  REQUIRE(command(training + Words{"--epochs", "2"}) == 0);
  const Words given{"--params", scratch / "run", "--data", data};
  for (const auto& words : {Words{"loss", "--objective", "nce", "--gradient", scratch / "g.npz"},
                            {"encode", "--reconstruct", "--out", scratch / "e.npy"},
                            {"sample", "--steps", "2", "--out", scratch / "s.png"},
                            {"loglik"},
                            {"loglik", "--method", "raise", "--temperatures", "3"},
                            {"classify", "--labels", labels, "--test", "0.2"},
                            {"denoise", "--levels", "0.3"},
                            {"novelty", "--levels", "0.3"}}) {
    CAPTURE(words);
    CHECK(command(words + given) == 0);
  }
  CHECK(command({"explain", "--params", scratch / "run"}) == 0);
  CHECK(command({"check", "--params", scratch / "run", "--objective", real ? "sm" : "pl"}) == 0);
  CHECK(command({"report", scratch / "run", "--steps", "2", "--skip", "denoise", "--out",
                 scratch / "report.html"}) == 0);
  CHECK(run(training + Words{"--epochs", "3", "--json"}).json()["epochs"] == 3);
  CHECK(command(training + Words{"--epochs", "4", "--lbfgs", "0"}) == 0);
}

}  // namespace harmonium::test
