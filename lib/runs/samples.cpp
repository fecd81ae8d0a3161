#include "harmonium/measurements.hpp"
#include "ranks/sharing.hpp"
#include "rows/visible_data.hpp"
#include "samplers/mixing.hpp"
#include "samplers/transition.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {

namespace {

/// The temperatures that about a minute's work and the memory allow.
int64_t affordable_levels(Model& model, const SampleOptions& options, const SamplerOptions& sampler) {
  const auto units = static_cast<double>(width(model.visible_layer()) + width(model.hidden_layer()));
  double operations = 100 * units;
  for (const auto& parameter : model.parameters()) operations += static_cast<double>(parameter.numel());
  if (sampler.method != "gibbs") operations *= static_cast<double>(sampler.leapfrog_steps);
  const auto chains = static_cast<double>(std::max<int64_t>(options.count, 100));
  const double by_work = 6e11 / (operations * chains * static_cast<double>(options.steps));
  // Small models are always worth it, however many samples are wanted.
  const double levels = operations < 1e5 ? 24 : std::min(24.0, by_work);
  return static_cast<int64_t>(std::min(levels, detail::usable_memory() / (256 * chains * units)));
}

SamplerOptions chosen_sampler(Model& model, const SampleOptions& options) {
  auto sampler = options.sampler;
  sampler.method = sampler.method == "auto" ? detail::quickest_method(model) : sampler_method(model, sampler);
  constexpr int64_t least_steps = 100, least_levels = 4;
  if (!options.temper || sampler.temperatures > 1 || options.start.rows() > 0 || options.steps < least_steps)
    return sampler;
  const auto levels = affordable_levels(model, options, sampler);
  try {
    return levels < least_levels ? sampler : detail::tempered_as_needed(model, sampler, levels, options.seed);
  } catch (const Error&) {
    return sampler;  // A density with heavy tails cannot be normalised once it is hot.
  }
}

int64_t file_column_of(const Layer& layer, int64_t unit) {
  int64_t column = 0;
  for (const auto& [name, units, offset] : layer)
    column += std::clamp<int64_t>(unit - offset, 0, units.width()) / units.states;
  return column;
}

}  // namespace

Samples draw_samples(Model& model, const SampleOptions& options, const Observer& observer) {
  detail::require_memory(64 * static_cast<double>(options.count) *
                             static_cast<double>(options.sampler.temperatures) *
                             static_cast<double>(width(model.visible_layer()) + width(model.hidden_layer())),
                         fmt::format("running {} chains", options.count), "lower --count");
  ranks::require_one_each(options.count, "chains", "--count");
  auto shared = make_generator(options.seed);
  auto generator = ranks::own_generator(shared);
  const auto count = ranks::share(options.count).size();
  auto chains = options.start.rows() == 0
                    ? start_chains(model, count, generator)
                    : Chains{detail::VisibleData(model, options.start).draw(count, generator)};
  const auto sampler = chosen_sampler(model, options);
  const auto mixing =
      detail::run_and_record(model, chains, options.steps, generator, sampler, observer.on_progress)
          .result([](const Tensor& moments) { return ranks::join_parts(moments, 1); });
  chains.v = detail::to_file_columns(model.visible_layer(), ranks::join_parts(chains.v.cpu()));
  if (!chains.v.isfinite().all().item<bool>())
    detail::fail("the chains ran off to infinity; the model's density may not be normalisable");
  return {chains, sampler, mixing.r_hat, mixing.effective_sample_size,
          file_column_of(model.visible_layer(), mixing.unit)};
}

}  // namespace harmonium
