#include "commands.hpp"
#include "ranks/sharing.hpp"

namespace harmonium::cli {
namespace {

Outcome write_samples(const Arguments& arguments, const SavedModel& saved, const Dataset& samples,
                      const std::string& how) {
  const auto& out = arguments.run.out;
  ranks::on_leader([&] {
    out.ends_with(".png") ? save_png(out, draw_pictures(saved, samples.values)) : save_rows(out, samples);
  });
  return {{{"out", out}, {"rows", samples.rows()}, {"columns", samples.values.size(1)}},
          fmt::format("wrote {} samples {} to {}\n", samples.rows(), how, out)};
}

Outcome conditional_samples(const Arguments& arguments, const SavedModel& saved) {
  auto question = question_of(arguments);
  question.conditioning.steps = arguments.sampling.steps;
  if (arguments.given.empty()) {
    if (question.data.source.empty())
      detail::fail(
          "the model needs its context; give rows with --given, or a series to continue with --data");
    question.conditioning.chains = 1;
    question.conditioning.steps = std::min<int64_t>(100, question.conditioning.steps);
    return write_samples(arguments, saved, continue_series(question, arguments.sampling.count),
                         "that continue the series");
  }
  if (!question.data.source.empty()) detail::fail("the chains start from --given; leave out --data");
  question.data.source = arguments.given;
  return write_samples(arguments, saved, sample_given(question), "that hold the given cells");
}

}  // namespace

Outcome sample_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".npy", ".csv", ".png"});
  auto saved = open_model(run.model, torch::kFloat);
  if (!arguments.given.empty() || saved.model->context_width() > 0)
    return conditional_samples(arguments, saved);
  auto options = arguments.sampling;
  options.seed = arguments.seed();
  if (!run.data.source.empty())
    options.start = with_holes_drawn(*saved.model, load_for(saved, run.data, options.seed), options.seed);
  const auto method = sampler_method(*saved.model, options.sampler);
  const auto rows_of = [&](const Chains& chains) {
    return run.data.preprocessed ? Dataset(chains.v) : as_raw(saved, chains.v, options.seed);
  };
  // Refuses rows that are no pictures before the chains have run.
  if (run.out.ends_with(".png"))
    draw_pictures(saved, rows_of(draw_samples(*saved.model, {.count = ranks::count(), .steps = 0})).values);

  const auto chains = draw_samples(*saved.model, options, terminal_observer("sampling"));
  auto outcome = write_samples(arguments, saved, rows_of(chains), "by " + method);
  outcome.fields["sampler"] = method;
  if (chains.acceptance.defined()) outcome.fields["acceptance"] = chains.acceptance.item<double>();
  return outcome;
}

}  // namespace harmonium::cli
