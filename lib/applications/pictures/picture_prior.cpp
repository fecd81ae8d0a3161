#include "applications/pictures/picture_prior.hpp"

#include <torch/utils.h>

#include "applications/pictures/tiles.hpp"
#include "data/patches.hpp"
#include "harmonium/levels.hpp"
#include "harmonium/registry.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

bool has_step(const Preprocessing& preprocessing, std::initializer_list<std::string_view> kinds) {
  return std::ranges::any_of(preprocessing.steps(),
                             [&](const auto& step) { return std::ranges::count(kinds, step.kind) > 0; });
}

/// The same model for square pictures of this side; null if its parameters do not fit them.
std::shared_ptr<Model> resized(const SavedModel& saved, int64_t channels, int64_t side) {
  Options options;
  for (const auto& [name, value] : saved.options.given()) {
    if (name != "columns") options.set(name, value);
  }
  options.set("shape", channels == 1 ? std::vector{side, side} : std::vector{channels, side, side});
  try {
    auto model = make_model(saved.name, options);
    if (width(model->visible_layer()) != channels * side * side) return nullptr;
    const auto state = named_state(*saved.model);
    for (const auto& [name, tensor] : named_state(*model)) {
      if (state.contains(name)) tensor.set_data(tensor.to(state.at(name).options()));
    }
    load_state(*model, state);
    model->eval();
    model->force_general_path(ModelCache::of(*saved.model)->force_general_path);
    return model;
  } catch (const std::exception&) {
    return nullptr;
  }
}

/// The model for pictures of `large_side`, if a corner of one gets about the score that it has by itself. It
/// does not where the energy is a mean over the pixels, say.
std::shared_ptr<Model> enlarged(const SavedModel& saved, int64_t channels, int64_t side, int64_t large_side) {
  const auto small = resized(saved, channels, side);
  auto large = small ? resized(saved, channels, large_side) : nullptr;
  if (!large) return nullptr;
  const auto noise =
      torch::randn({4, channels, large_side, large_side}, make_generator(0)).to(large->tensor_options());
  const auto corner = [](const Tensor& x, int64_t size) { return x.slice(2, 0, size).slice(3, 0, size); };
  const auto strength = [&](Model& model, const Tensor& x) {
    return corner(Derivation(model).score(x.flatten(1)).view(x.sizes()), (side + 1) / 2)
        .norm()
        .item<double>();
  };
  try {
    const double ratio = strength(*large, noise) / strength(*small, corner(noise, side));
    return std::abs(std::log2(ratio)) < 1 ? large : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace

PicturePrior::PicturePrior(const SavedModel& saved, int64_t wanted_side) : model_(saved.model) {
  const torch::NoGradGuard no_gradients;
  for (const auto& block : model_->visible_layer()) {
    if (is_real(block.units)) continue;
    fail("pictures are restored by the score of real units, and block '{}' is {}; use the command denoise",
         block.name, block.units.support);
  }
  const auto raw_shape = drawing_shape(saved);
  if (!raw_shape || has_step(saved.preprocessing, {"threshold", "bernoulli", "spins"}))
    fail("the model was not trained on grey or colour pictures; train it on some, as with --patches 16");
  shape_ = picture_shape(*raw_shape).value();
  channels_last_ = raw_shape->size() == 3 && *raw_shape != shape_;
  // Strides and pooling are likeliest to divide a multiple of 8.
  const auto side = wanted_side / 8 * 8, own_side = std::max(shape_[1], shape_[2]);
  auto larger = channels_last_ || has_step(saved.preprocessing, {"standardise", "pca", "zca"})
                    ? nullptr
                    : enlarged(saved, shape_[0], own_side, std::max(side, 2 * own_side));
  any_size_ = larger != nullptr;
  read_preprocessing(saved);
  if (any_size_ && side < 2 * own_side) larger = side > own_side ? resized(saved, shape_[0], side) : nullptr;
  if (larger) {
    model_ = std::move(larger);
    shape_ = {shape_[0], side, side};
  }
  if (!levels_) derivation_.emplace(*model_);
}

void PicturePrior::read_preprocessing(const SavedModel& saved) {
  auto steps = saved.preprocessing.steps();
  std::erase_if(steps, [](const auto& step) { return step.kind == "patches" || step.kind == "dequantise"; });
  const auto pixels = any_size_ ? 1 : c10::multiply_integers(shape_);
  const auto apply = [&](const Tensor& rows) { return Preprocessing(steps, {pixels}).apply(rows).values; };
  const bool whitens = has_step(saved.preprocessing, {"pca", "zca"});
  const auto offset = apply(torch::zeros({1, pixels}, torch::kDouble));
  const auto map = apply(whitens ? torch::eye(pixels, torch::kDouble) : torch::ones_like(offset)) - offset;
  offset_ = offset.to(options());
  map_ = (whitens ? map : map[0]).to(options());
  if (is_trained_over_levels(*model_) && !whitens && map.eq(map[0][0]).all().item<bool>()) {
    const auto [lowest, highest] = model_->level_range();
    const auto unit = map[0][0].abs().item<double>();
    levels_ = {lowest / unit, highest / unit};
  }
  // Noise that was white after whitening is not white in a picture, so such a model serves as a plain prior.
  training_noise_ = whitens ? torch::zeros({}, options()) : saved.training_noise / map_.abs();
  if (training_noise_.numel() == 1) return;
  training_noise_ = channels_last_ ? training_noise_.view({shape_[1], shape_[2], -1}).movedim(2, 0)
                                   : training_noise_.view(shape_);
}

Tensor PicturePrior::score(const Tensor& tiles, double noise) {
  const auto stored = channels_last_ ? tiles.movedim(1, 3) : tiles;
  const auto rows = stored.flatten(1);
  const auto own_score = [&](const Tensor& v) {
    if (derivation_) return derivation_->score(v);
    return score_at(*model_, v, (noise * map_[0].abs()).expand({v.size(0), 1}));
  };
  const auto slope = map_.dim() == 2 ? own_score(torch::addmm(offset_, rows, map_)).mm(map_.t())
                                     : own_score(torch::addcmul(offset_, rows, map_)) * map_;
  return channels_last_ ? slope.view(stored.sizes()).movedim(3, 1) : slope.view(stored.sizes());
}

}  // namespace harmonium::detail
