#include "samplers/mixing.hpp"

#include "util/random.hpp"

namespace harmonium::detail {

void MixingRecord::add(const Tensor& v) {
  if (seen_ == 0) {
    origin_ = v.clone();
    sums_ = v.new_zeros({4, v.size(0), v.size(1)});
  }
  const auto x = v - origin_;
  const auto half = seen_++ / half_;
  sums_[half] += x;
  sums_[2 + half] += x.square();
}

Mixing MixingRecord::result(const std::function<Tensor(const Tensor&)>& join) const {
  if (seen_ < 2 * half_) return {};
  auto all = torch::cat({sums_, origin_.unsqueeze(0)}).cpu();
  all = (join ? join(all) : all).to(torch::kDouble);
  const auto n = static_cast<double>(half_);
  const auto offsets = all.slice(0, 0, 2) / n;
  const auto within =
      ((all.slice(0, 2, 4) - n * offsets.square()) / (n - 1)).clamp_min(0).flatten(0, 1).mean(0);
  const auto between = (offsets + all[4]).flatten(0, 1).var(0);
  const auto pooled = (n - 1) / n * within + between;
  // A unit that never changes says nothing. One that changes in no chain, but differs between them, is
  // capped.
  const auto r_hat = torch::where(pooled > 0, (pooled / within).sqrt().clamp_max(1000), 1);
  const auto sizes = 2 * all.size(1) * torch::where(between > 0, pooled / between, n).clamp_max(n);
  return {r_hat.max().item<double>(), sizes.min().item<double>(), r_hat.argmax().item<int64_t>()};
}

MixingRecord run_and_record(Model& model, Chains& chains, int64_t steps, Generator& generator,
                            SamplerOptions sampler, const std::function<void(double)>& on_progress) {
  constexpr int64_t parts = 50, per_half = 12;
  MixingRecord record(per_half);
  for (int64_t part = 0; part < parts; ++part) {
    sampler.adapt = sampler.adapt && part < parts / 2;  // The second half is an exact Markov chain.
    chains = advance(model, chains, steps * (part + 1) / parts - steps * part / parts, generator, sampler);
    if (steps >= parts && part >= parts - 2 * per_half) record.add(chains.v);
    if (on_progress) on_progress(static_cast<double>(part + 1) / parts);
  }
  return record;
}

SamplerOptions tempered_as_needed(Model& model, const SamplerOptions& sampler, int64_t most_levels,
                                  uint64_t seed) {
  constexpr int64_t pilots = 48, steps = 300;
  auto generator = generator_for(seed, Stream::measuring);
  const auto ladder = [&](int64_t levels, double least_beta) {
    auto options = sampler;
    options.temperatures = levels;
    options.least_beta = least_beta;
    return options;
  };
  // Chains that start hot find the modes that others would never visit, and so would agree without.
  constexpr int64_t scouting_levels = 6;
  const auto scouts = advance(model, start_chains(model, pilots / scouting_levels, generator), steps / 3,
                              generator, ladder(scouting_levels, 0.003));
  auto start = torch::cat({scouts.v, scouts.replicas});
  if (!start.isfinite().all().item<bool>()) return sampler;
  const auto r_hat_under = [&](const SamplerOptions& options) {
    Chains chains{start};
    return run_and_record(model, chains, steps, generator, options).result().r_hat;
  };

  // Neighbours exchange states if their log β differ by about 1/√(heat capacity), which grows with the units.
  const double spacing = std::min(0.7, 2 / std::sqrt(width(model.visible_layer())));
  constexpr double good_enough = 1.1;
  auto best = sampler;
  double least = r_hat_under(sampler);
  for (const double least_beta : {0.2, 0.03, 0.004, 0.0005}) {
    if (!(least > good_enough)) break;
    const auto levels = std::min(most_levels, 2 + static_cast<int64_t>(-std::log(least_beta) / spacing));
    const auto options =
        ladder(levels, std::max(least_beta, std::exp(-spacing * static_cast<double>(levels - 1))));
    if (const auto r_hat = r_hat_under(options); r_hat < least)
      std::tie(best, least) = std::pair(options, r_hat);
    if (levels == most_levels) break;
  }
  return best;
}

}  // namespace harmonium::detail
