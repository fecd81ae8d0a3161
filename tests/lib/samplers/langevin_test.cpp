// Langevin dynamics, and the rest of the kit for deep energies.
#include "files/bytes.hpp"
#include "harmonium/measurements.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// E = ½λ‖v − mean‖², for which a Langevin chain is an autoregression with known moments.
struct Bowl : Model {
  Tensor mean;
  double precision;
  explicit Bowl(double lambda) : precision(lambda) {
    visible("v", real(2));
    mean = register_parameter("mean", torch::ones({2}, torch::kDouble));
  }
  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    return 0.5 * precision * (v - mean).square().sum(1);
  }
};

}  // namespace

TEST_CASE("Langevin chains have the biased moments of their autoregression") {
  constexpr double precision = 2, step = 0.2, count = 20'000;
  const auto noise = GENERATE(std::optional<double>(), std::optional(0.1));
  Bowl model(precision);
  auto generator = make_generator(0);
  const auto v = advance(model, start_chains(model, count / 2, generator), 60, generator,
                         {.method = "langevin", .step_size = step, .noise = noise})
                     .v;
  const double variance = (noise ? *noise * *noise : 2 * step) / (1 - std::pow(1 - step * precision, 2));
  CHECK(std::abs(v.mean().item<double>() - 1) < 4 * std::sqrt(variance / count));
  CHECK(std::abs(v.var().item<double>() / variance - 1) < 4 * std::sqrt(2 / count));
}

TEST_CASE("Langevin chains keep to their clamp and their held units, and are labelled") {
  Bowl model(1);
  const SamplerOptions sampler{.method = "langevin", .step_size = 0.5, .noise = 0, .clamp = {{-1, 0.25}}};
  auto generator = make_generator(0);
  const auto ends =
      advance(model, {.v = torch::full({1, 2}, -3, torch::kDouble), .held = torch::tensor({{true, false}})},
              9, generator, sampler)
          .v;
  CHECK(ends.equal(torch::tensor({{-3.0, 0.25}}, torch::kDouble)));

  const auto samples = draw_samples(model, {.count = 50, .steps = 0, .sampler = sampler});
  CHECK((samples.unadjusted() && !samples.mixed));
  CHECK(((samples.v >= -1) & (samples.v <= 0.25)).all().item<bool>());
  CHECK_THROWS_WITH(condition_on(model, torch::tensor({{0.0, double{NAN}}}, torch::kDouble), generator,
                                 {.sampler = sampler}),
                    ContainsSubstring("no Metropolis test"));
  CHECK_THROWS_WITH(sampler_method(model, {.method = "hmc", .noise = 1}),
                    ContainsSubstring("choose the sampler langevin"));
  CHECK_THROWS_WITH(sampler_method(model, {.method = "langevin", .clamp = {{1, 0}}}),
                    ContainsSubstring("the lower one first"));
  CHECK_THROWS_WITH(make_objective("sml", model, {{"clamp", "0,1"}}), ContainsSubstring("sampler=langevin"));
}

TEST_CASE("a replay buffer moves a few of its chains, and restarts its share of those") {
  Bowl model(1);
  // A step takes a chain half way to the mean, so one that has not restarted moves up.
  const auto objective = make_objective("sml", model,
                                        {{"sampler", "langevin"},
                                         {"step_size", 0.5},
                                         {"noise", 0},
                                         {"clamp", "-9,1"},
                                         {"chains", 2000},
                                         {"buffer", 5000},
                                         {"restart", 0.25}});
  const Batch rows{torch::zeros({4, 2}, torch::kDouble)};
  objective->start(model, rows);
  const auto buffer = objective->named_buffers()["chains"];
  CHECK(std::abs(buffer.mean().item<double>() + 4) < 4 * 10 / std::sqrt(12 * 10'000));
  buffer.zero_();
  auto generator = make_generator(0);
  const auto samples = objective->draw(model, rows, generator).at("samples");
  CHECK(samples.size(0) == 2000);
  CHECK((buffer.select(1, 0) != 0).sum().item<int64_t>() == 2000);
  const auto restarted = (samples.select(1, 0) != 0.5).to(torch::kDouble).mean().item<double>();
  CHECK(std::abs(restarted - 0.25) < 4 * std::sqrt(0.25 * 0.75 / 2000));
}

TEST_CASE("the penalty on the energy's size is its mean square on the data and on the samples") {
  Bowl model(2);
  const auto objective = make_objective("cd", model, {{"energy_penalty", 0.1}});
  const Batch rows{torch::tensor({{1.0, 3.0}}, torch::kDouble)};
  objective->start(model, rows);
  const auto loss =
      objective->evaluate(model, rows, {{"samples", torch::tensor({{0.0, 1.0}}, torch::kDouble)}});
  CHECK(std::abs(loss.value.item<double>() - (4 - 1 + 0.1 * (16 + 1))) < 1e-12);
  CHECK(check(model, *objective));
}

TEST_CASE("a moving average weighs each iterate by the decay times the next") {
  // Plain descent on ½‖mean − v‖² at v = 0 halves the mean at each step.
  Bowl model(1);
  train(model, *make_objective("sm", model),
        torch::zeros({4, 2}, torch::kDouble) + torch::tensor({{1}, {-1}, {1}, {-1}}),
        {.epochs = 3, .optimiser = "sgd", .learning_rate = 0.5, .ema = 0.9});
  const double expected = (0.81 * 0.5 + 0.9 * 0.25 + 0.125) / (0.81 + 0.9 + 1);
  CHECK(std::abs(model.mean[0].item<double>() - expected) < 1e-12);
}

TEST_CASE("the recipe for digits resumes to the bit, and its samples are labelled") {
  const Scratch scratch;
  const auto pictures = scratch.save("pictures.npy", torch::rand({32, 8, 8}, make_generator(0)));
  const auto recipe = [&](const std::string& out, const std::string& epochs) {
    run({"train", "--config", source_folder() / "experiments/recipes/digits.toml", "--data", pictures,
         "--hidden", "3,4", "--batch", "16", "--set", "objective.k=2", "objective.buffer=100", "--threads",
         "1", "--resume", "--epochs", epochs, "--out", scratch / out})
        .ok();
    return detail::read_file(scratch / (out + "/model.safetensors"));
  };
  recipe("resumed", "1");
  CHECK((recipe("resumed", "3") == recipe("whole", "3")));

  const auto result =
      run({"sample", "--params", scratch / "whole", "--out", scratch / "samples.npy", "--json"}).json();
  CHECK((result["unadjusted"] == true && result["sampler"] == "langevin" && result["steps"] == 40));
  CHECK(load_data(scratch / "samples.npy").values.min().item<double>() >= 0);
  run({"report", scratch / "whole", "--out", scratch / "report.html"}).ok();
  const auto page = detail::read_file(scratch / "report.html");
  CHECK_THAT(page, ContainsSubstring("40 Langevin steps from noise"));
  CHECK(std::filesystem::exists(scratch / "report-files/samples-1.png"));
}

}  // namespace harmonium::test
