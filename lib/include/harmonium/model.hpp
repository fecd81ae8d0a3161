#pragma once

#include <torch/nn/module.h>

#include <memory>
#include <string>
#include <vector>

#include "harmonium/core.hpp"
#include "harmonium/options.hpp"
#include "harmonium/units.hpp"

namespace harmonium {

namespace detail {
struct ModelCache;
}

/// Rows of visible units, with the weight of each.
struct Batch {
  Tensor values;     ///< [rows, visible width]
  Tensor weights{};  ///< [rows], with mean 1 over the whole data set; undefined when rows weigh the same.

  /// The weighted mean over the first axis, of [rows] or [rows, n].
  Tensor mean(const Tensor& per_row) const {
    return weights.defined() ? weights.matmul(per_row) / weights.size(0) : per_row.mean(0);
  }
};

/// The hidden units as an energy sees them.
class Hidden {
 public:
  Hidden() = default;
  /// From one [rows, block width] tensor for each block.
  Hidden(const Layer& layer, const std::vector<Tensor>& blocks);
  /// From a flat layer.
  Hidden(const Layer& layer, const Tensor& flat);

  /// [rows, shape...], with a last axis of states for one-hot units.
  const Tensor& operator[](const std::string& name) const;

 private:
  std::vector<std::pair<std::string, Tensor>> blocks_;
};

/// The training data after preprocessing; all zero before they are read.
struct DataSize {
  int64_t rows = 0;     ///< Examples.
  int64_t columns = 0;  ///< Values in each.
};

/// What a run does for a model, wherever its flags leave that open.
struct TrainingDefaults {
  std::string objective{};  ///< Empty for one that suits the energy's structure.
  // These four, and `centred`, hold only under that objective.
  Options objective_options{};     ///< Beneath those that the flags give.
  std::string optimiser = "adam";  ///< Or "sgd". Taken only if the flags give no rate or momentum either.
  double learning_rate = 0;        ///< Of that optimiser; 0 for its default.
  int64_t steps = 0;               ///< At most. Made into whole epochs, from 10 to 1,000 of them.

  Options model_options{};  ///< Such as a number of hidden units that suits the data's size.
  /// The preprocessing that a model can ask for.
  enum class Input : std::uint8_t {
    as_given,
    spins,         ///< Bits become −1 and 1.
    scaled,        ///< All columns are divided by one deviation.
    standardised,  ///< Each column gets mean 0 and variance 1.
    whitened       ///< And the columns lose their correlations, as far as the rows can tell them.
  };
  Input input = Input::as_given;  ///< What the data go through.
  double deviation = 1;           ///< Of whitened columns, for an energy that has a scale of its own.
  /// For a model that needs its rows to be pictures: the side of the patches that large ones are cut into.
  int64_t patch_side = 0;

  /// Takes a table as it is: each column becomes a one-hot unit, a number by its bin. The model gets the
  /// options "states" of each column, "kinds" with 'n' for each number and 'c' for each category, and "rows".
  bool reads_tables = false;
  /// Takes the labels as one more column, which is the target. The model gets the option "classes".
  bool reads_labels = false;
  /// Gets the option "states": one more than the largest code in the data.
  bool reads_states = false;
  /// Of −log p(target | rest), beside the objective.
  double target_weight = 1;

  std::vector<std::string> centred{};  ///< As in `TrainOptions`.
  /// Other objectives, each with the settings that hold under it. A run that holds out rows and is given no
  /// objective tries them all, and takes the one whose held-out likelihood is highest.
  std::vector<TrainingDefaults> rivals{};
  double weight_decay = 0;  ///< In such a trial and in the run that follows it, unless the flags give one.
  /// With `reads_tables`: a number is not binned, but becomes a standardised real unit, of the kind 'r'. The
  /// model then gets no option "rows". Where a run asks for bins, it gets the option "binned".
  bool keeps_numbers = false;
  /// Group penalties, each as "PARAMETER=STRENGTH", for a run under `objective` that is given no penalty.
  std::vector<std::string> group{};
  /// A run that is given no objective builds the model with the option "levels", and asks that one again.
  bool over_levels = false;
  /// For a model of real units that can have several modes. A run that is given no objective trains it by
  /// `mcml` where rows of up to 32 columns lie in separated clusters.
  bool weighs_clusters = false;
  /// L1 penalties, given like `group`. A run that takes them holds out no rows of its own accord.
  std::vector<std::string> l1{};
};

/// Levels of noise. For real units a level is the deviation of Gaussian noise, and for discrete units the
/// probability with which each is drawn anew, uniformly.
struct NoiseLevels {
  double lowest = 0;   ///< 0 to take it from the data.
  double highest = 0;  ///< 0 to take it from the data.
};

/// Parameters, the places where units live, and an energy. Everything else is derived.
class Model : public torch::nn::Module {
 public:
  Model();

  /// E(v,h) of each row, [rows], for flat visible units `v`. Low energy is high probability.
  virtual Tensor energy(const Tensor& v, const Hidden& h) = 0;

  /// Sets starting values from a sample of the training data. Runs without gradients.
  virtual void initialise(const Batch& /*data*/) {}
  /// A scalar that training adds to the loss of each batch, or an undefined tensor.
  virtual Tensor penalty(const Batch& batch);
  /// Moves the parameters back into their allowed set after each update. Runs without gradients.
  virtual void constrain();
  /// A small instance is asked how to read the data and for `model_options`; the real one, for the rest.
  virtual TrainingDefaults training_defaults(const DataSize& /*data*/) const { return {}; }

  /// With the blocks of context last.
  const Layer& visible_layer() const { return visible_; }
  /// The visible blocks without the context.
  Layer modelled_layer() const;
  /// The number of v's last columns that are given and not modelled.
  int64_t context_width() const { return context_width_; }
  /// The hidden blocks; empty for a fully visible energy.
  const Layer& hidden_layer() const { return hidden_; }
  /// The type and device of the parameters.
  torch::TensorOptions tensor_options() const;

  /// Derives everything by automatic differentiation alone, ignoring the energy's structure.
  void force_general_path(bool force = true);
  /// Samples coupled hidden units even where they could be summed out, which is cheaper for many states.
  void force_sampled_path(bool force = true);
  /// Vouches that the energy is smooth enough for exact score matching, where that cannot be proved. It is
  /// saved with the model.
  void assume_smooth(bool assume = true);
  /// Whether `assume_smooth` holds.
  bool is_assumed_smooth() const;

  /// Whether the model has declared `noise_levels`.
  bool reads_level() const;
  /// The range that it is trained over. An end that is open is settled when an objective first sees data.
  NoiseLevels level_range() const;
  /// The level at which everything is derived. It is the lowest, until `set_level` names another.
  double present_level() const;
  /// Names a level within the range.
  void set_level(double level);

 protected:
  /// Declares the next block of v's columns. Call it in the constructor.
  void visible(const std::string& name, const Units& units);
  /// Declares a block that the energy reads as `h[name]`. Call it in the constructor.
  void hidden(const std::string& name, const Units& units);
  /// Inputs that are given and not modelled. They are the last columns of v, so declare them after `visible`.
  void context(const std::string& name, const Units& units);
  /// The columns of v that belong to one block, [rows, block width].
  Tensor columns_of(const Tensor& v, const std::string& name) const;
  /// Declares that the energy is that of the data under noise, whose level it reads with `level_of`. Call it
  /// in the constructor. It registers the buffer "noise_range".
  void noise_levels(const NoiseLevels& range = {});
  /// The level of each of the energy's rows, [rows, 1].
  Tensor level_of(const Tensor& v) const;

 private:
  friend struct detail::ModelCache;

  Layer visible_;
  Layer hidden_;
  int64_t context_width_ = 0;
  std::shared_ptr<detail::ModelCache> cache_;
};

}  // namespace harmonium
