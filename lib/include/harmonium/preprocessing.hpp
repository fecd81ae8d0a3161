#pragma once

#include <map>
#include <string>
#include <vector>

#include "harmonium/data.hpp"

namespace harmonium {

/// The steps are taken in the order of these fields.
struct PreprocessingOptions {
  int64_t patches = 0;            ///< Cut random square patches of this side from pictures.
  int64_t patch_count = 100'000;  ///< Patches to cut, from all the pictures together.
  bool dequantise = false;        ///< Add uniform noise in [0, 1).
  double divide = 1;              ///< Divide every value by this, such as 255.
  /// "" for none, "middle" of the data's range, a threshold, or "random" with the value's share of the
  /// largest as the probability of a 1.
  std::string binarise{};
  bool spins = false;        ///< Map 0 and 1 to −1 and 1.
  bool standardise = false;  ///< Give each column mean 0 and variance 1.
  std::string whiten{};      ///< "", "pca" or "zca"
  int64_t components = 0;    ///< Kept by whitening; 0 for all that have any variance.
  // These two belong to the patches.
  bool grey = false;     ///< Make them grey.
  bool augment = false;  ///< Turn and mirror each at random.

  /// Field by field.
  bool operator==(const PreprocessingOptions&) const = default;
};

/// How the training data arrived.
struct DataOrigin {
  int reader = latest_reader;    ///< As in ReadOptions.
  double peak = 0;               ///< The brightest value of pictures; 0 for other data, or if unknown.
  std::optional<Sites> sites{};  ///< Of an alignment.
  std::string missing{};         ///< As in ReadOptions.
  std::optional<int64_t> first_index{};  ///< As in Dataset.
  std::string fingerprint{};             ///< A checksum by which the training file is recognised.
};

/// Fitted steps that turn raw data into a model's input.
class Preprocessing {
 public:
  /// One fitted step, as it is saved.
  struct Step {
    std::string kind;                          ///< Such as "standardise".
    std::map<std::string, double> settings{};  ///< Its numbers, such as a threshold.
    NamedTensors arrays{};                     ///< What was fitted, such as the means.
  };

  /// How the training data arrived.
  using Origin = DataOrigin;

  Preprocessing() = default;
  /// Refuses a step of unknown kind.
  Preprocessing(std::vector<Step> steps, std::vector<int64_t> input_shape,
                std::vector<std::string> column_names = {}, Origin origin = {});

  /// The steps that `options` asks for, fitted to raw training data. `reader` is as in ReadOptions.
  static Preprocessing fit(const Dataset& data, const PreprocessingOptions& options, uint64_t seed = 0,
                           int reader = latest_reader);

  /// Named columns are first chosen and ordered as they were when fitting. `seed` drives the random steps.
  /// A missing cell stays NaN, unless a step mixes the columns.
  Dataset apply(const Dataset& data, uint64_t seed = 0) const;
  /// Rows of the model's space mapped back through the invertible steps, in float64, since an offset may
  /// dwarf the values. Directions skip the offsets.
  Tensor invert(const Tensor& rows, bool directions = false) const;

  /// In the order in which they are applied.
  const std::vector<Step>& steps() const { return steps_; }
  /// The shape of one raw row, or of one patch; empty if unknown.
  const std::vector<int64_t>& input_shape() const { return input_shape_; }
  /// Of the raw data; empty if they had none.
  const std::vector<std::string>& column_names() const { return column_names_; }
  /// What later files must be read like.
  const Origin& origin() const { return origin_; }
  /// The same with other steps.
  Preprocessing with_steps(std::vector<Step> steps) const {
    return {std::move(steps), input_shape_, column_names_, origin_};
  }
  /// The same with another origin.
  Preprocessing with_origin(Origin origin) const {
    return {steps_, input_shape_, column_names_, std::move(origin)};
  }

 private:
  std::vector<Step> steps_;
  std::vector<int64_t> input_shape_;
  std::vector<std::string> column_names_;
  Origin origin_;
};

}  // namespace harmonium
