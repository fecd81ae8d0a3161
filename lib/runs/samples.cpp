#include "harmonium/measurements.hpp"
#include "ranks/sharing.hpp"
#include "rows/visible_data.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {

Chains draw_samples(Model& model, const SampleOptions& options, const Observer& observer) {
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
  constexpr int64_t parts = 50;
  for (int64_t part = 0; part < parts; ++part) {
    auto sampler = options.sampler;
    sampler.adapt = sampler.adapt && part < parts / 2;  // The second half is an exact Markov chain.
    chains = advance(model, chains, options.steps * (part + 1) / parts - options.steps * part / parts,
                     generator, sampler);
    if (observer.on_progress) observer.on_progress(static_cast<double>(part + 1) / parts);
  }
  chains.v = detail::to_file_columns(model.visible_layer(), ranks::join_parts(chains.v.cpu()));
  if (!chains.v.isfinite().all().item<bool>())
    detail::fail("the chains ran off to infinity; the model's density may not be normalisable");
  return chains;
}

}  // namespace harmonium
