#pragma once

#include "capture/call_trace.hpp"
#include "derive/analysis.hpp"

namespace harmonium::detail {

/// What a program needs of the latest record, where that is nothing but the parameters themselves. It serves
/// later calls too, for as long as the energy makes the same calls of LibTorch.
class StandingRecord {
 public:
  /// Keeps the record, unless the program reads a value that only a new one would bring up to date.
  void renew(Model& model, const std::shared_ptr<Analysis>& its_analysis, const Record& record);
  bool still_holds(Model& model);

  std::shared_ptr<Analysis> analysis;  ///< Null while there is no record.
  Constants constants;

 private:
  std::unique_ptr<const CallTrace> trace_;
  int unused_traces_ = 0;  // In a row, for this analysis.
};

/// Spares the steps of a run from looking at the energy at all. That is safe only if none of the user's code
/// can run between them, so it does nothing for a model that has a hook.
class QuietSteps {
 public:
  explicit QuietSteps(Model& model);

  /// Runs `step`, which may write to the parameters but must change nothing else of the model.
  void during(const std::function<void()>& step);
  /// For when other code has run.
  void interrupt() { quiet_ = false; }
  bool model_has_hooks() const { return penalises_ || constrains_; }
  bool model_has_penalty() const { return penalises_; }
  /// For after a hook: whether the energy still makes the calls of its latest record, and the parameters lie
  /// where they did at the last call of this.
  bool model_is_as_before();

 private:
  Model& model_;
  bool penalises_ = false;
  bool constrains_ = false;
  std::vector<std::pair<const void*, bool>> tensors_;  // With whether each needs a gradient.
  bool quiet_ = false;
};

}  // namespace harmonium::detail
