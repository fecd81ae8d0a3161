#include "commands.hpp"

namespace harmonium::cli {

Outcome loglik_command(const Arguments& arguments) {
  auto options = arguments.likelihood;
  options.seed = arguments.seed();
  options.on_progress = terminal_observer("annealing").on_progress;
  const auto [result, rows, space, raw] =
      measure_likelihood(arguments.run.model, arguments.run.data, options, arguments.base_data);
  options.on_progress = {};  // erases the bar
  if (!result.warning.empty()) warn(result.warning);

  const double minus_energy = result.log_likelihood.value + result.log_z.value;
  const double lowest = minus_energy - result.bracket.second, highest = minus_energy - result.bracket.first;
  Outcome outcome{
      {{"method", result.method},
       {"log_z", result.log_z.value},
       {"log_likelihood", result.log_likelihood.value},
       {"standard_error", result.log_z.error},
       {"row_standard_error", result.row_error},
       {"rows", rows},
       {"bound", result.bound},
       {"effective_sample_size",
        result.effective_sample_size > 0 ? json(result.effective_sample_size) : json()},
       {"converged", result.converged},
       {"log_z_bracket", result.bracket},
       {"log_likelihood_bracket", {lowest, highest}},
       {"log_z_lower_bound", result.log_z_lower_bound},
       {"temperatures", result.temperatures},
       {"warning", result.warning},
       {"space", space}},
      fmt::format("log Z           {} ({})\nlog-likelihood  {}{} nats a row, of {}\n", readable(result.log_z),
                  result.method, result.bound ? "at least " : "", readable(result.log_likelihood), space)};
  if (raw) {
    outcome.fields["raw_log_likelihood"] = *raw;
    outcome.text +=
        fmt::format("                {} of the raw data\n", readable(Estimate{*raw, result.log_z.error}));
  }
  if (const auto own = result.own_log_z; own && result.method != "own") {
    const Estimate gap{own->value - result.log_z.value, std::hypot(own->error, result.log_z.error)};
    outcome.fields.update({{"own_log_z", own->value}, {"own_log_likelihood", minus_energy - own->value}});
    outcome.text += fmt::format("the model's own normalisation has log Z = {:.3f}, which is off by {}\n",
                                own->value, readable(gap));
  }
  outcome.text += fmt::format("the {} rows add a standard error of {:.2g}\n", rows, result.row_error);
  if (result.effective_sample_size > 0) {
    outcome.text += fmt::format(
        "effective sample size {:.1f} after {} temperatures; the modes show that log Z ≥ {:.2f}\n",
        result.effective_sample_size, result.temperatures, result.log_z_lower_bound);
  }
  if (!result.converged) {
    outcome.text += fmt::format(
        "not converged: the annealings disagree, so quote the bracket, {:.2f} to {:.2f} nats a row\n", lowest,
        highest);
  }
  outcome = marked(outcome, !result.bound,
                   "this is a lower bound wherever hidden units or missing cells cannot be summed out");
  outcome.fields["exact"] = result.method == "exact" && !result.bound;
  return outcome;
}

}  // namespace harmonium::cli
