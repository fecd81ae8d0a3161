#include <torch/utils.h>

#include "commands.hpp"
#include "data/visible_data.hpp"
#include "files/npy.hpp"
#include "files/png.hpp"
#include "inputs.hpp"
#include "ranks/sharing.hpp"
#include "report/tiles.hpp"
#include "util/memory.hpp"
#include "util/progress.hpp"
#include "util/random.hpp"

namespace harmonium::cli {
namespace {

Chains first_chains(SavedModel& saved, const Arguments& arguments, Generator& generator) {
  detail::ranks::require_one_each(arguments.count, "chains", "--count");
  const auto count = detail::ranks::share(arguments.count).size();
  if (arguments.data.empty()) return start_chains(*saved.model, count, generator);
  const detail::VisibleData rows(
      *saved.model, preprocess_for(saved, arguments, load_data(arguments.data, arguments.reading)));
  return {rows.draw(count, generator)};
}

}  // namespace

Outcome sample_command(const Arguments& arguments) {
  require_extension("--out", arguments.out, {".npy", ".png"});
  auto saved = open_model(arguments, torch::kFloat);
  auto& model = *saved.model;
  const bool picture = arguments.out.ends_with(".png");
  const auto shape = detail::drawing_shape(saved);
  if (picture && !shape) detail::fail("the model's rows are not pictures; write the samples to FILE.npy");
  const auto method = sampler_method(model, arguments.sampler);
  detail::require_memory(64 * static_cast<double>(arguments.count) *
                             static_cast<double>(arguments.sampler.temperatures) *
                             static_cast<double>(width(model.visible_layer()) + width(model.hidden_layer())),
                         fmt::format("running {} chains", arguments.count), "lower --count");

  auto shared = make_generator(arguments.seed);
  auto generator = detail::generator_of_rank(shared);
  auto chains = first_chains(saved, arguments, generator);
  detail::ProgressBar bar("sampling");
  constexpr int64_t parts = 50;
  for (int64_t part = 0; part < parts; ++part) {
    auto options = arguments.sampler;
    options.adapt = part < parts / 2;  // The second half is an exact Markov chain.
    chains = advance(model, chains, arguments.steps * (part + 1) / parts - arguments.steps * part / parts,
                     generator, options);
    bar.show(static_cast<double>(part + 1) / parts);
  }
  auto samples = detail::to_file_columns(model.visible_layer(), detail::ranks::join_parts(chains.v.cpu()));
  if (!samples.isfinite().all().item<bool>())
    detail::fail("the chains ran off to infinity; the model's density may not be normalisable");
  if (!arguments.preprocessed) samples = saved.preprocessing.invert(samples);
  if (picture && samples.size(1) != c10::multiply_integers(*shape))
    detail::fail("preprocessed rows are not pictures; leave out --preprocessed");
  detail::ranks::on_leader([&] {
    detail::write_file(arguments.out, picture ? detail::format_png(detail::tile(samples, *shape, false))
                                              : detail::format_npy(samples));
  });

  json fields{
      {"out", arguments.out}, {"rows", samples.size(0)}, {"columns", samples.size(1)}, {"sampler", method}};
  if (chains.acceptance.defined()) fields["acceptance"] = chains.acceptance.item<double>();
  return {fields, fmt::format("wrote {} samples by {} to {}\n", samples.size(0), method, arguments.out)};
}

}  // namespace harmonium::cli
