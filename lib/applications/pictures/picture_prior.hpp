#pragma once

#include "derive/derivation.hpp"
#include "harmonium/model_file.hpp"

namespace harmonium::detail {

/// A model's score on tiles of pictures, in the data's own units.
class PicturePrior {
 public:
  /// A model whose parameters serve any size of picture is rebuilt for square tiles of about `wanted_side`.
  /// Any other keeps the size that it was trained on. Refuses a model that is not one of real pictures.
  PicturePrior(const SavedModel& saved, int64_t wanted_side);

  /// [tiles, channels, height, width]. Call without gradients.
  /// `noise` is for a prior that has `levels`.
  Tensor score(const Tensor& tiles, double noise = 0);
  /// Those that it was trained over, if its noise is white in a picture.
  const std::optional<NoiseLevels>& levels() const { return levels_; }
  /// The deviation of the noise that the model was trained with, for each pixel; 0 if it has seen none.
  const Tensor& training_noise() const { return training_noise_; }

  /// {channels, height, width} of a tile.
  const std::vector<int64_t>& shape() const { return shape_; }
  bool any_size() const { return any_size_; }
  torch::TensorOptions options() const { return model_->tensor_options(); }

 private:
  void read_preprocessing(const SavedModel& saved);

  std::shared_ptr<Model> model_;
  std::optional<Derivation> derivation_;
  std::vector<int64_t> shape_;
  bool channels_last_ = false;
  bool any_size_ = false;
  // The model sees pixels·map + offset. The map is a matrix, or else a factor for each pixel or for all.
  Tensor map_;
  Tensor offset_;
  Tensor training_noise_;
  std::optional<NoiseLevels> levels_;
};

}  // namespace harmonium::detail
