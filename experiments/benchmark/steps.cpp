#include "baselines.hpp"
#include "derive/moves/hmc.hpp"
#include "samplers/annealing_path.hpp"
#include "tables.hpp"

namespace harmonium::benchmark {
namespace {

Step derived_ais(const Tensor& data, int64_t hidden, double from, double to) {
  const torch::NoGradGuard no_gradients;
  const auto model = make_model("rbm", {{"columns", data.size(1)}, {"hidden", hidden}});
  model->to(device);
  const auto target = std::make_shared<detail::Target>(*model, detail::Target::free_row(*model), false);
  const std::shared_ptr path = detail::make_annealing_path(*target);
  path->start(path->fitted(data.unsqueeze(0)), data.unsqueeze(0), {});
  return [model, target, path, from, to, generator = make_generator(0),
          log_weights = data.new_zeros({1, data.size(0)}, torch::kDouble)]() mutable {
    const torch::NoGradGuard untracked;
    log_weights += path->step(from, to, generator);
  };
}

/// A trajectory that takes this many forces.
Step derived_leapfrog(const Tensor& data, const Options& options, int64_t forces) {
  const auto model = make_model("mpot", Options(options).set("columns", data.size(1)));
  model->to(device);
  return [model, derivation = std::make_shared<detail::Derivation>(*model), data, forces,
          step = torch::full({data.size(0), 1}, 0.01, device)] {
    const torch::NoGradGuard no_gradients;
    detail::leapfrog(*derivation, {}, data, torch::zeros_like(data), step, forces - 1);
  };
}

}  // namespace

Step derived(const std::string& model_name, Options options, const std::string& objective_name,
             const Tensor& data) {
  return derived(
      make_model(model_name, options.has("columns") ? options : options.set("columns", data.size(1))),
      objective_name, data);
}

Step derived(const std::shared_ptr<Model>& model, const std::string& objective_name, const Tensor& data) {
  model->to(device);
  return [model, data, objective = make_objective(objective_name, *model), generator = make_generator(0),
          parameters = model->parameters()]() mutable {
    descend((*objective)(*model, {data}, generator).value, parameters);
  };
}

void print_steps(const std::string& filter) {
  Table table({"Derived", "ms", "By hand", "ms", "Ratio"});
  const auto compare = [&](const std::string& name, const Step& ours, const std::string& baseline,
                           const Step& theirs, double steps = 1) {
    if (name.find(filter) == std::string::npos) return;
    const auto times = race({ours, theirs});
    table.row({name, fmt::format("{:.2f}", times[0] / steps), baseline,
               fmt::format("{:.2f}", times[1] / steps), fmt::format("{:.2f}", times[0] / times[1])});
  };

  const auto bits = random_bits(batch, 784);
  for (const auto& data : {bits, random_bits(batch, 100)}) {
    for (const auto* objective : {"pl", "rm", "mpf"}) {
      compare(fmt::format("`{}`, `rbm` {} × 500", objective, data.size(1)),
              derived("rbm", {{"hidden", 500}}, objective, data), "CD-1", cd_by_hand(data, 500));
    }
  }
  compare("`cd`, `rbm` 784 × 500", derived("rbm", {{"hidden", 500}}, "cd", bits), "CD-1",
          cd_by_hand(bits, 500));
  compare("`sml`, `rbm` 784 × 500", derived("rbm", {{"hidden", 500}}, "sml", bits), "SML",
          cd_by_hand(bits, 500, true));
  compare("AIS step, `rbm` 784 × 500", derived_ais(bits, 500, 0.5, 0.6), "the same",
          ais_by_hand(bits, 500, 0.5, 0.6));
  compare("`pl`, `ising` 784", derived("ising", {}, "pl", 2 * bits - 1), "closed form",
          pairwise_pl_by_hand(2 * bits - 1, 1));
  const auto sequences =
      torch::one_hot(torch::randint(21, {batch, 100}, torch::kLong), 21).flatten(1).to(device, torch::kFloat);
  compare("`pl`, `potts` 100 × 21", derived("potts", {{"columns", 100}, {"states", 21}}, "pl", sequences),
          "closed form", pairwise_pl_by_hand(sequences, 21));

  const auto pixels = torch::randn({batch, 784}, device);
  compare("`sm`, `grbm` 784 × 500", derived("grbm", {{"hidden", 500}}, "sm", pixels), "closed form",
          grbm_sm_by_hand(pixels, 500));
  const auto patches = torch::randn({batch, 105}, device);
  const Options mpot{{"hidden", 81}, {"covariance", 576}};
  compare("`sm`, `mpot` 105 × (576 + 81)", derived("mpot", mpot, "sm", patches), "closed form",
          mpot_sm_by_hand(patches, 81, 576));
  constexpr int64_t forces = 20;
  compare("Leapfrog step, `mpot` 105 × (576 + 81)", derived_leapfrog(patches, mpot, forces), "the gradient",
          mpot_leapfrog_by_hand(patches, 81, 576, forces), forces);
  compare("`sm`, `mcrbm` 105 × (576 pooled to 288 + 81)",
          derived("mcrbm", {{"hidden", 81}, {"filters", 576}, {"covariance", 288}}, "sm", patches),
          "a backward pass a dimension", mcrbm_sm_by_dimension(patches, 81, 576, 288));
  const auto points = torch::randn({batch, 64}, device);
  compare("`sm`, `mlp` 64–256–256–1", derived("mlp", {}, "sm", points), "a backward pass a dimension",
          mlp_sm_by_dimension(points, 256));
}

}  // namespace harmonium::benchmark
