#include "applications/proteins/alignment.hpp"
#include "commands.hpp"
#include "ranks/sharing.hpp"

namespace harmonium::cli {
namespace {

Outcome write_samples(const Arguments& arguments, const SavedModel& saved, const Dataset& samples,
                      const std::string& how, bool unadjusted) {
  const auto& out = arguments.run.out;
  ranks::on_leader([&] {
    out.ends_with(".png") ? save_png(out, draw_pictures(saved, samples.values)) : save_rows(out, samples);
  });
  const bool plain = !arguments.sampling.temper || unadjusted;
  return {
      {{"out", out},
       {"rows", samples.rows()},
       {"columns", samples.values.size(1)},
       {"plain", plain},
       {"unadjusted", unadjusted}},
      fmt::format(
          "wrote {} {} {} to {}\n{}", samples.rows(), plain ? "states of plain chains" : "samples", how, out,
          unadjusted ? "The chains made no Metropolis test, so these are no samples of the model's density\n"
                     : "")};
}

void describe_mixing(const Samples& samples, Outcome& outcome) {
  outcome.fields.update({{"r_hat", samples.r_hat},
                         {"effective_sample_size", samples.effective_sample_size},
                         {"mixed", samples.mixed},
                         {"steps", samples.steps},
                         {"annealing_steps", samples.annealing_steps}});
  if (std::isnan(samples.r_hat) || samples.sampler.method == "exact" || samples.unadjusted()) return;
  outcome.text += fmt::format("R-hat {:.2f} and effective sample size {:.0f}, for the worst column\n",
                              samples.r_hat, samples.effective_sample_size);
  if (samples.mixed) return;
  warn(fmt::format(
      "the chains have not mixed: column {} has an R-hat of {:.2f}, so modes may have the wrong weights; "
      "leave out --plain",
      samples.worst_column, samples.r_hat));
}

Outcome conditional_samples(const Arguments& arguments, const SavedModel& saved) {
  auto question = question_of(arguments);
  question.conditioning.steps = arguments.sampling.steps;
  const bool unadjusted = question.conditioning.sampler.method == "langevin";
  if (arguments.given.empty()) {
    if (question.data.source.empty())
      detail::fail(
          "the model needs its context; give rows with --given, or a series to continue with --data");
    question.conditioning.chains = arguments.sampling.temper ? 4 : 1;
    question.conditioning.steps = std::min<int64_t>(100, question.conditioning.steps);
    return write_samples(arguments, saved, continue_series(question, arguments.sampling.count),
                         "that continue the series", unadjusted);
  }
  if (!question.data.source.empty()) detail::fail("the chains start from --given; leave out --data");
  question.data.source = arguments.given;
  return write_samples(arguments, saved, sample_given(question), "that hold the given cells", unadjusted);
}

}  // namespace

Outcome sample_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  require_extension("--out", run.out, {".npy", ".csv", ".png", ".fasta", ".fa"});
  auto saved = open_model(run.model, torch::kFloat);
  if (detail::is_fasta_name(run.out) && !saved.preprocessing.origin().sites)
    detail::fail("the model was not trained on an alignment, so it has no letters; write FILE.csv");
  if (!arguments.given.empty() || saved.model->context_width() > 0)
    return conditional_samples(arguments, saved);
  auto options = arguments.sampling;
  const auto& method = options.sampler.method;
  const auto trained =
      method == "auto" || method == "langevin" ? short_chains_of(run.model.params) : std::nullopt;
  if (trained && !arguments.steps_given) options.steps = trained->steps;
  options.sampler = arguments.sampler(trained ? trained->sampler : SamplerOptions());
  options.seed = arguments.seed();
  if (!run.data.source.empty())
    options.start = with_holes_drawn(*saved.model, load_for(saved, run.data, options.seed), options.seed);
  sampler_method(*saved.model, options.sampler);
  const auto rows_of = [&](const Chains& chains) {
    return run.data.preprocessed ? Dataset(chains.v) : as_raw(saved, chains.v, options.seed);
  };
  // Refuses rows that are no pictures before the chains have run.
  if (run.out.ends_with(".png"))
    draw_pictures(
        saved,
        rows_of(draw_samples(*saved.model, {.count = ranks::count(), .steps = 0, .temper = false})).values);

  const auto chains = draw_samples(*saved.model, options, terminal_observer("sampling"));
  const auto& sampler = chains.sampler;
  auto how = sampler.method == "exact" ? "that are exact" : "by " + sampler.method;
  if (sampler.temperatures > 1)
    how += fmt::format(" at {} temperatures down to β = {:.2g}", sampler.temperatures, sampler.least_beta);
  if (chains.annealing_steps > 0)
    how += fmt::format(", after annealing through {} temperatures,", chains.annealing_steps);
  auto outcome = write_samples(arguments, saved, rows_of(chains), how, chains.unadjusted());
  outcome.fields.update({{"sampler", sampler.method},
                         {"temperatures", std::max(sampler.temperatures, chains.annealing_steps)}});
  describe_mixing(chains, outcome);
  if (chains.acceptance.defined()) outcome.fields["acceptance"] = chains.acceptance.item<double>();
  return outcome;
}

}  // namespace harmonium::cli
