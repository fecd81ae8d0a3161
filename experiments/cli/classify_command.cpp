#include "commands.hpp"
#include "inputs.hpp"
#include "measurements.hpp"
#include "splits.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {

Outcome classify_command(const Arguments& arguments) {
  auto saved = open_model(arguments, torch::kFloat);
  auto splits = read_splits(arguments, /*with_test=*/true);
  if (splits.test.rows() == 0)
    detail::fail("there are no test data; give --test, as a source or as a fraction of --data");
  for (auto* data : {&splits.training, &splits.validation, &splits.test}) {
    if (data->rows() == 0) continue;
    if (!data->labels.defined())
      detail::fail(
          "some of the data have no labels; give --labels, and --validation-labels and --test-labels for "
          "separate files");
  }
  splits = preprocess_for(saved, arguments, splits);
  const auto [training, validation] =
      training_features(*saved.model, splits.training, splits.validation, arguments.seed);
  const auto classifier = fit_classifier(training, validation, arguments.classifier);
  const auto error = classifier.error(features(*saved.model, splits.test));
  return {{{"classifier", arguments.classifier.kind},
           {"error", error.value},
           {"standard_error", error.error},
           {"accuracy", 1 - error.value},
           {"penalty", classifier.penalty},
           {"validation_error", classifier.validation_error},
           {"rows", splits.test.rows()}},
          fmt::format("test error {}% on {} rows\npenalty {:g}, with a validation error of {:.2f}%\n",
                      detail::readable(percent(error)), splits.test.rows(), classifier.penalty,
                      100 * classifier.validation_error)};
}

}  // namespace harmonium::cli
