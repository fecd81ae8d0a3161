#include "training/cluster_weights.hpp"

#include <torch/utils.h>

#include "derive/stack.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "samplers/annealing.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

Tensor weights_of(const Batch& rows) {
  return (rows.weights.defined() ? rows.weights : torch::ones({rows.values.size(0)}))
      .to(torch::kCPU, torch::kDouble);
}

std::string listed_shares(const Tensor& shares) {
  constexpr int64_t most = 8;
  const auto* first = shares.const_data_ptr<double>();
  return fmt::format("{:.2f}{}", fmt::join(first, first + std::min(most, shares.numel()), ", "),
                     shares.numel() > most ? ", …" : "");
}

}  // namespace

Batch annealed_samples(Model& model, const Batch& rows, Generator& generator) {
  Target target(model, Target::free_row(model), /*shared=*/false);
  const auto path = make_annealing_path(target);
  auto local = generator_on(rows.values.device(), generator);
  Annealer annealer(target, *path, target.states_of(rows.values.unsqueeze(0), local), generator, [] {});
  constexpr int64_t chains = 400;
  constexpr double seconds = 5;
  const auto affordable = static_cast<int64_t>(seconds / (2 * chains * path->seconds_for_a_step()));
  const auto& population =
      annealer.anneal(chains, std::clamp<int64_t>(affordable, 10, path->usual_temperatures() / 30));
  const auto weights = population.log_weights[0].softmax(0);
  return {population.states[0].slice(1, 0, rows.values.size(1)), weights * weights.size(0)};
}

Tensor shares_in(const Clusters& clusters, const Batch& rows) {
  const auto w = weights_of(rows);
  return torch::bincount(clusters.of(rows.values), w / w.sum(), clusters.count());
}

double effective_rows(const Batch& rows) {
  const auto w = weights_of(rows);
  return (w.sum().square() / w.square().sum()).item<double>();
}

bool is_local(const Objective& objective) {
  const auto traits = objective.traits();
  const auto uses = [&](std::initializer_list<const char*> names) {
    return std::ranges::find_first_of(traits.uses, names) != traits.uses.end();
  };
  return !traits.over_levels && uses({"score", "score_terms", "score_along", "flip_differences"}) &&
         !uses({"sampler", "log_partition", "reconstruct"});
}

std::string misweighed_clusters(Model& model, const Objective& objective, const Batch& rows, uint64_t seed) {
  if (!is_local(objective) || is_stack(model) || model.context_width() > 0) return {};
  const torch::NoGradGuard no_gradients;
  const Evaluating evaluating(model);
  const FixedDraws aside(seed);
  const auto& layer = model.visible_layer();
  const Clusters clusters(layer, rows);
  if (clusters.count() == 1) return {};
  const auto remedy = fmt::format(
      "No row lies between them, so this objective cannot see their weights. Train by {}",
      all_units(layer, is_real) ? "--objective ed or sml, or let the energy read a level of noise "
                                  "(noise_levels) and train it by dual"
      : std::ranges::all_of(layer, &Units::discrete, &Block::units)
          ? "--objective ed or sml, or let the energy read a level of noise (noise_levels) and train it by "
            "score-entropy"
          : "--objective sml or nce");
  const auto& wanted = clusters.weights();
  try {
    auto generator = generator_for(seed, Stream::measuring);
    const auto samples = annealed_samples(model, rows, generator);
    const auto found = shares_in(clusters, samples);
    const double draws = effective_rows(samples);
    const auto errors =
        (wanted * (1 - wanted) * (1 / draws + 1 / static_cast<double>(rows.values.size(0)))).sqrt();
    if (((found - wanted).abs() <= 0.03 + 3 * errors).all().item<bool>() && draws >= 30) return {};
    return fmt::format(
        "the data lie in {} separated clusters with the weights {}, but the model's samples give them {}{}. "
        "{}",
        clusters.count(), listed_shares(wanted), listed_shares(found), draws < 30 ? ", roughly" : "", remedy);
  } catch (const Error& error) {
    return fmt::format("the data lie in {} separated clusters, whose weights could not be checked: {}. {}",
                       clusters.count(), error.what(), remedy);
  }
}

}  // namespace harmonium::detail
