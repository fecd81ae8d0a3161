#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <string>
#include <vector>

#include "harmonium/model.hpp"
#include "harmonium/sampler_options.hpp"

namespace harmonium {

/// An objective's value on one batch.
struct Loss {
  Tensor value;          ///< The scalar to minimise.
  NamedTensors terms{};  ///< Scalars to report beside it.
};

/// The noise or samples of one evaluation.
using Draws = NamedTensors;

/// An estimator, generic over models. Its own parameters are trained with the model's, and its parameters
/// and buffers are checkpointed.
class Objective : public torch::nn::Module {
 public:
  /// What the library must know of an objective before it runs.
  struct Traits {
    /// The supports of the visible units that it accepts; empty for all.
    std::vector<std::string> supports{};
    /// The functions of derive.hpp that it calls, for `explain`.
    std::vector<std::string> uses{};
    /// Whether the loss of a data set is the weighted mean of its batches' losses, and so can be compared.
    /// If not, only the gradient has a meaning, and training is monitored by the reconstruction error.
    bool sum_over_rows = true;
    /// Whether it fits p(v | context) where the model has context. If not, it refuses such a model.
    bool takes_context = false;
    /// Whether a one-hot unit with no state on adds nothing to the loss.
    bool skips_blank_units = false;
    /// Whether each epoch is one call of `update`, in place of the optimiser's steps.
    bool updates_itself = false;
    /// Whether it never changes the model. `train` then need not look for changed members at each step.
    bool only_reads_model = false;
    /// Whether all that changes in it from step to step lies in its tensors, and is changed in place. On a
    /// GPU, `train` may then replay a graph of a step, and not call the objective at all.
    bool can_be_replayed = false;
    /// That of its chains. Without a loss to compare or an autoencoder, one of its steps monitors training.
    SamplerOptions sampler{};
    /// Whether its loss on continuous units is a convex quadratic in F, with no draws. Where F is linear in
    /// the parameters, `train` then solves for them.
    bool quadratic = false;
    /// Whether it fits the energy at every level of noise, and so needs a model that reads one.
    bool over_levels = false;
  };

  /// What it accepts and uses.
  virtual Traits traits() const = 0;

  /// Refuses a model for reasons other than its supports.
  virtual void require(Model& /*model*/) const {}
  /// All randomness is drawn here, so that `evaluate` is a fixed function of the parameters.
  virtual Draws draw(Model& /*model*/, const Batch& /*batch*/, Generator& /*generator*/) { return {}; }
  /// The loss of a batch, differentiable in the parameters. `draws` is what `draw` returned.
  virtual Loss evaluate(Model& model, const Batch& batch, const Draws& draws) = 0;
  /// Called after each update of the parameters, without gradients.
  virtual void after_step(Model& /*model*/) {}
  /// Sets the parameters from all the training rows, in which NaN marks the units that are missing. Runs
  /// without gradients, and only with the trait `updates_itself`.
  virtual void update(Model& /*model*/, const Batch& /*rows*/, Generator& /*generator*/) {}

  /// Calls `prepare`, the first time only. Needed before `draw` and `evaluate` are called directly.
  void start(Model& model, const Batch& data);
  /// Whether `start` has run.
  bool is_started() const { return started_; }
  /// Whether the first calls have finished their look at the model.
  bool has_inspected_model() const { return called_ && !second_look_; }

  /// Starts, draws, then evaluates. The first call refuses an energy that reads a stale copy of a parameter,
  /// and warns of a density that provably cannot be normalised.
  Loss operator()(Model& model, const Batch& batch, Generator& generator);

 protected:
  /// Creates state that depends on the model or on a sample of the data. Runs without gradients.
  virtual void prepare(Model& /*model*/, const Batch& /*data*/) {}

 private:
  bool started_ = false;
  bool called_ = false;
  /// What the first call could not settle. It says when it has no more to do.
  std::function<bool(Model&)> second_look_;
};

/// `joint` − weight·log p(target | rest), for a discrete unit by its column in a file.
std::shared_ptr<Objective> with_target(const std::shared_ptr<Objective>& joint, int64_t column,
                                       double weight);

}  // namespace harmonium
