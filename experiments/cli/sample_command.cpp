#include "commands.hpp"
#include "ranks/sharing.hpp"

namespace harmonium::cli {

Outcome sample_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".npy", ".png"});
  auto saved = open_model(run.model, torch::kFloat);
  auto options = arguments.sampling;
  options.seed = arguments.seed();
  if (!run.data.source.empty()) options.start = load_for(saved, run.data, options.seed);
  const auto method = sampler_method(*saved.model, options.sampler);
  const auto rows_of = [&](const Chains& chains) {
    return run.data.preprocessed ? chains.v : saved.preprocessing.invert(chains.v);
  };
  const bool picture = run.out.ends_with(".png");
  // Refuses rows that are no pictures before the chains have run.
  if (picture)
    draw_pictures(saved, rows_of(draw_samples(*saved.model, {.count = ranks::count(), .steps = 0})));

  const auto chains = draw_samples(*saved.model, options, terminal_observer("sampling"));
  const auto samples = rows_of(chains);
  ranks::on_leader(
      [&] { picture ? save_png(run.out, draw_pictures(saved, samples)) : save_npy(run.out, samples); });
  json fields{{"out", run.out}, {"rows", samples.size(0)}, {"columns", samples.size(1)}, {"sampler", method}};
  if (chains.acceptance.defined()) fields["acceptance"] = chains.acceptance.item<double>();
  return {fields, fmt::format("wrote {} samples by {} to {}\n", samples.size(0), method, run.out)};
}

}  // namespace harmonium::cli
