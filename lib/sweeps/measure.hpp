#pragma once

#include "harmonium/sweeps.hpp"

namespace harmonium::detail {

/// One number by which a trained model is judged.
struct Measure {
  std::string name;  ///< As in `SweepSpec::measures`.
  MeasureOptions options;

  bool higher_is_better() const { return name == "loglik" || name == "novelty"; }
  /// What its values are filed under. It changes with the options, so that an old result is not taken for a
  /// new one.
  std::string key() const;
};

/// The measures that are not an objective's loss.
const std::vector<std::string>& measuring_commands();

/// A saved key, "NAME --FLAG=VALUE ...", in the one spelling that `Measure::key` has.
std::string plain_key(const std::string& key);
/// Items with commas between them, with each number in one spelling.
std::string plain_numbers(std::string_view list);

/// What a measure on the test data can reuse from the same measure on the validation data.
struct Earlier {
  Estimate on_validation{NAN, 0};
  std::optional<LinearClassifier> classifier;
};

/// The error is that of log Z for an annealed likelihood, and otherwise 0.
Estimate value_of(const Measure& measure, Model& model, const Splits& data, const Dataset& rows,
                  const RunSpec& run, Earlier& earlier);

}  // namespace harmonium::detail
