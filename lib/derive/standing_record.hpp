#pragma once

#include "derive/analysis.hpp"

namespace harmonium::detail {

/// Spares the steps of a run from recording the energy again. That is safe only if none of the user's code
/// can run between them, so it does nothing for a model that has a hook.
class StandingRecord {
 public:
  explicit StandingRecord(Model& model);

  /// Runs `step`, which may write to the parameters but must change nothing else of the model.
  void during(const std::function<void()>& step);
  bool has_hooks() const { return has_hooks_; }
  /// For when other code has run.
  void forget() { analysis = nullptr; }
  /// Keeps the record, unless the program reads a value that only a new one would bring up to date.
  void offer(const std::shared_ptr<Analysis>& its_analysis, const Record& record);

  std::shared_ptr<Analysis> analysis;  ///< Null while there is no record.
  Constants constants;

 private:
  Model& model_;
  bool has_hooks_;
};

}  // namespace harmonium::detail
