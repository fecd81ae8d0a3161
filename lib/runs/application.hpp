#pragma once

#include "runs/run_inputs.hpp"

namespace harmonium::detail {

/// What a field adds to every run. Each of these functions must leave alone data that are not of its field.
/// Formats are added with `register_reader`, and parts of the report with `register_section`.
class Application {
 public:
  /// The fitted steps that come before and after those of the flags.
  struct Steps {
    std::vector<Preprocessing::Step> first;
    std::vector<Preprocessing::Step> last;
  };

  virtual ~Application() = default;

  /// For a new model. It leaves `raw` as the first steps give it.
  virtual void fit_steps(const DataSpec& /*spec*/, const Layer& /*visible*/,
                         const TrainingDefaults& /*defaults*/, Dataset& /*raw*/, Steps& /*steps*/) const {}
  /// May change the preprocessed rows.
  virtual void clean(const TrainingDefaults& /*defaults*/, const Preprocessing& /*steps*/,
                     Splits& /*ready*/) const {}
  /// Sets those of the model's options that the data decide.
  virtual void size_model(const TrainingDefaults& /*defaults*/, const Preprocessing& /*steps*/,
                          const Dataset& /*ready*/, ModelSpec& /*model*/) const {}
  /// Once the model and the objective are made.
  virtual void settle(RunInputs& /*inputs*/) const {}
  /// Lines to show before training.
  virtual std::vector<std::string> describe(const RunInputs& /*inputs*/) const { return {}; }
  /// May write pictures of a finished model into its folder, and returns their files.
  virtual std::vector<Path> draw(const SavedModel& /*saved*/, const Path& /*folder*/) const { return {}; }
};

inline std::vector<std::unique_ptr<const Application>>& applications() {
  static std::vector<std::unique_ptr<const Application>> all;
  return all;
}

template <typename Field>
bool register_application() {
  applications().push_back(std::make_unique<const Field>());
  return true;
}

}  // namespace harmonium::detail
