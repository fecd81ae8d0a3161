#include "commands.hpp"

namespace harmonium::cli {

Outcome classify_command(const Arguments& arguments) {
  const auto [classifier, error, rows, exact] =
      measure_classification(arguments.run.model, arguments.run.data, arguments.classifier, arguments.seed());
  return marked({{{"classifier", arguments.classifier.kind},
                  {"error", error.value},
                  {"standard_error", error.error},
                  {"accuracy", 1 - error.value},
                  {"penalty", classifier.penalty},
                  {"validation_error", classifier.validation_error},
                  {"rows", rows}},
                 fmt::format("test error {}% on {} rows\npenalty {:g}, with a validation error of {:.2f}%\n",
                             readable(Estimate{100 * error.value, 100 * error.error}), rows,
                             classifier.penalty, 100 * classifier.validation_error)},
                exact, by_mean_field);
}

}  // namespace harmonium::cli
