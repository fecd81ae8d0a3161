#include "commands.hpp"
#include "derive/enumerate.hpp"
#include "inputs.hpp"
#include "measurements.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {

Outcome loglik_command(const Arguments& arguments) {
  auto saved = open_model(arguments);
  auto options = arguments.likelihood;
  // Annealing's own noise dwarfs float32's rounding, at half the cost.
  const bool anneals =
      options.method != "exact" && (options.method != "auto" || !detail::enumerable(*saved.model));
  constexpr int64_t small_layer = 64;
  if (anneals && arguments.dtype.empty() && width(saved.model->visible_layer()) > small_layer)
    saved.model->to(torch::kFloat);
  const auto data = preprocess_for(saved, arguments, load_data(arguments.data, arguments.reading));
  if (!arguments.base_data.empty())
    options.base_data = preprocess_for(saved, arguments, load_data(arguments.base_data, arguments.reading));
  options.seed = arguments.seed;
  const auto result = likelihood_with_progress(*saved.model, data, options);
  if (!result.warning.empty()) warn(result.warning);

  const auto space = describe_space(saved.preprocessing);
  Outcome outcome{{{"method", result.method},
                   {"log_z", result.log_z.value},
                   {"log_likelihood", result.log_likelihood.value},
                   {"standard_error", result.log_z.error},
                   {"row_standard_error", result.row_error},
                   {"rows", data.rows()},
                   {"effective_sample_size",
                    result.effective_sample_size > 0 ? json(result.effective_sample_size) : json()},
                   {"warning", result.warning},
                   {"space", space}},
                  fmt::format("log Z           {} ({})\nlog-likelihood  {} nats a row, of {}\n",
                              detail::readable(result.log_z), result.method,
                              detail::readable(result.log_likelihood), space)};
  if (const auto shift = log_jacobian(saved.preprocessing); shift && !saved.preprocessing.steps().empty()) {
    outcome.fields["raw_log_likelihood"] = result.log_likelihood.value + *shift;
    outcome.text +=
        fmt::format("                {} of the raw data\n",
                    detail::readable(Estimate{result.log_likelihood.value + *shift, result.log_z.error}));
  }
  outcome.text += fmt::format("the {} rows add a standard error of {:.2g}\n", data.rows(), result.row_error);
  if (result.effective_sample_size > 0)
    outcome.text += fmt::format("effective sample size {:.1f} of {} chains\n", result.effective_sample_size,
                                options.chains);
  return outcome;
}

}  // namespace harmonium::cli
