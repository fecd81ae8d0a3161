#pragma once

#include "runs/auto_defaults.hpp"

namespace harmonium::detail {

/// What a model says about itself before the data are read. Empty if only the real size will do.
struct ModelOutline {
  /// It makes a small instance, which takes numbers from the default generator only if it `may_draw`.
  explicit ModelOutline(const ModelSpec& model, bool may_draw = false);

  TrainingDefaults defaults(const DataSize& data = {}) const {
    return instance ? instance->training_defaults(data) : TrainingDefaults();
  }

  Layer visible;
  std::shared_ptr<Model> instance;
};

/// The run with its data read as its model needs them, as text for one.
RunSpec with_model_reading(RunSpec run);
/// With the model's own L1 penalties, if the run names no penalty and no other objective.
RunSpec with_model_penalties(RunSpec run);

/// A model of tables is to bin its numbers where --bins is given, and in a run or sweep that began when all
/// did.
RunSpec with_bins_chosen(RunSpec run);

/// The run's model. One that has the option "levels" gets it where that is its default and no objective is
/// named, where the objective needs it, or where the resumed run had it.
ModelSpec with_levels_chosen(const RunSpec& run, const std::map<std::string, std::string>& resumed);

/// Fills in the objective, its options, the learning rate and the epochs, where they are open.
void choose_estimator(RunSpec& run, Model& model, const Dataset& data, const AutoDefaults& auto_defaults);

/// The model's defaults for these data, or those of the rival that has this objective.
TrainingDefaults defaults_for(const Model& model, const Dataset& data, const std::string& objective);

/// Whether a step is so little work that a second thread, or ten temperatures, make little difference.
bool is_small(const Model& model);

/// While it lives, a small model takes one thread, unless the user has named a number. More would cost it
/// more in waiting than they save, above all on a busy machine.
class RunThreads {
 public:
  RunThreads(const RunSpec& run, const Model& model, const AutoDefaults& auto_defaults);
  RunThreads(const RunThreads&) = delete;
  RunThreads& operator=(const RunThreads&) = delete;
  ~RunThreads();

  bool only_one() const { return only_one_; }

 private:
  int before_;
  bool only_one_;
};

/// The options that the data decide, such as "shape", where they are not given.
Options options_for(ModelSpec model, const TrainingDefaults& defaults, const Preprocessing& steps,
                    const Splits& splits);

int64_t parameter_numbers(const Model& model);

/// A self-check holds a dozen copies of the parameters. For a model too large for that, this checks a small
/// instance of it, and returns true.
bool checked_in_small(const RunSpec& run, const std::string& name, const Model& model);

}  // namespace harmonium::detail
