// Times whole training steps, derived from the energy, beside the same written by hand.
// usage: harmonium-bench [TEXT]   runs the cases whose names contain TEXT
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <chrono>
#include <harmonium/harmonium.hpp>

#include "baselines.hpp"
#include "util/memory.hpp"

namespace harmonium::benchmark {
namespace {

constexpr int64_t batch = 100;

Step derived(const std::string& model_name, Options options, const std::string& objective_name,
             const Tensor& data) {
  const auto model =
      make_model(model_name, options.has("columns") ? options : options.set("columns", data.size(1)));
  return [model, data, objective = make_objective(objective_name, *model), generator = make_generator(0),
          parameters = model->parameters()]() mutable {
    descend((*objective)(*model, {data}, generator).value, parameters);
  };
}

/// The median milliseconds of each step. They take turns, so that a change in the machine's speed hits both.
std::array<double, 2> race(const std::array<Step, 2>& steps) {
  constexpr size_t least_rounds = 5;
  constexpr int repeats = 3;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  std::array<std::vector<double>, 2> times;
  while (times[0].size() < least_rounds || std::chrono::steady_clock::now() < deadline) {
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i]();  // brings its weights back into the cache
      const auto start = std::chrono::steady_clock::now();
      for (int repeat = 0; repeat < repeats; ++repeat) steps[i]();
      times[i].push_back(
          std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() /
          repeats);
    }
  }
  for (auto& series : times) std::ranges::sort(series);
  return {times[0][times[0].size() / 2], times[1][times[1].size() / 2]};
}

void run(const std::string& filter) {
  at::set_num_threads(2);
  detail::keep_freed_memory();
  torch::manual_seed(0);
  fmt::print("batch {}, float32, 2 threads; median milliseconds a step\n\n", batch);
  fmt::print("| Derived | ms | By hand | ms | Ratio |\n|---|---|---|---|---|\n");
  const auto compare = [&](const std::string& name, const Step& ours, const std::string& baseline,
                           const Step& theirs) {
    if (name.find(filter) == std::string::npos) return;
    const auto [mine, hand] = race({ours, theirs});
    fmt::print("| {} | {:.2f} | {} | {:.2f} | {:.2f} |\n", name, mine, baseline, hand, mine / hand);
    std::fflush(stdout);
  };

  const auto bits = (torch::rand({batch, 784}) < 0.13).to(torch::kFloat);
  for (const auto* objective : {"pl", "rm", "mpf", "cd", "sml"}) {
    compare(fmt::format("`{}`, `rbm` 784 × 500", objective),
            derived("rbm", {{"hidden", 500}}, objective, bits), "CD-1", cd_by_hand(bits, 500));
  }
  const auto words = bits.slice(1, 0, 100).contiguous();
  for (const auto* objective : {"pl", "rm", "mpf"}) {
    compare(fmt::format("`{}`, `rbm` 100 × 500", objective),
            derived("rbm", {{"hidden", 500}}, objective, words), "CD-1", cd_by_hand(words, 500));
  }
  compare("`pl`, `ising` 784", derived("ising", {}, "pl", 2 * bits - 1), "closed form",
          pairwise_pl_by_hand(2 * bits - 1, 1));
  const auto sequences =
      torch::one_hot(torch::randint(21, {batch, 100}, torch::kLong), 21).flatten(1).to(torch::kFloat);
  compare("`pl`, `potts` 100 × 21", derived("potts", {{"columns", 100}, {"states", 21}}, "pl", sequences),
          "closed form", pairwise_pl_by_hand(sequences, 21));
  const auto pixels = torch::randn({batch, 784});
  compare("`sm`, `grbm` 784 × 500", derived("grbm", {{"hidden", 500}}, "sm", pixels), "closed form",
          grbm_sm_by_hand(pixels, 500));
  const auto patches = torch::randn({batch, 105});
  compare("`sm`, `mpot` 105 × (576 + 81)",
          derived("mpot", {{"hidden", 81}, {"covariance", 576}}, "sm", patches), "closed form",
          mpot_sm_by_hand(patches, 81, 576));
  compare("`sm`, `mcrbm` 105 × (576 pooled to 288 + 81)",
          derived("mcrbm", {{"hidden", 81}, {"filters", 576}, {"covariance", 288}}, "sm", patches),
          "a backward pass a dimension", mcrbm_sm_by_dimension(patches, 81, 576, 288));
  const auto points = torch::randn({batch, 64});
  compare("`sm`, `mlp` 64–256–256–1", derived("mlp", {}, "sm", points), "a backward pass a dimension",
          mlp_sm_by_dimension(points, 256));
}

}  // namespace
}  // namespace harmonium::benchmark

int main(int argc, char** argv) { harmonium::benchmark::run(argc > 1 ? argv[1] : ""); }
