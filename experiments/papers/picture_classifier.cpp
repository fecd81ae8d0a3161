#include "picture_classifier.hpp"

#include <torch/utils.h>

#include "harmonium/evaluation.hpp"

namespace harmonium::papers {
namespace {

Dataset pooled_features(const SavedModel& saved, const Dataset& pictures, int64_t side, int64_t stride) {
  const torch::NoGradGuard no_gradients;
  const auto& steps = saved.preprocessing.steps();
  const Preprocessing after_cutting({steps.begin() + 1, steps.end()}, saved.preprocessing.input_shape());
  std::vector<Tensor> parts;
  // About 2,000 patches at a time, which stay in the cache.
  for (const auto& some : pictures.values.unflatten(1, pictures.shape).split(3 * stride * stride)) {
    // [pictures, down, across, channels, side, side]
    const auto patches = some.unfold(2, side, stride).unfold(3, side, stride).permute({0, 2, 3, 1, 4, 5});
    const auto means =
        features(*saved.model, after_cutting.apply(patches.flatten(0, 2), parts.size())).values;
    const auto maps = means.unflatten(0, patches.sizes().slice(0, 3)).permute({0, 3, 1, 2});
    parts.push_back(torch::adaptive_avg_pool2d(maps, {3, 3}).flatten(1));
  }
  Dataset pooled(torch::cat(parts));
  pooled.labels = pictures.labels;
  return pooled;
}

}  // namespace

Accuracy classify_pictures(const SavedModel& saved, const Splits& pictures, int64_t side, int64_t stride) {
  const auto training = pooled_features(saved, pictures.training, side, stride);
  const auto [deviation, mean] = torch::std_mean(training.values, 0);
  // The floor keeps the rounding noise of dead units small.
  const auto standardised = [&, scale = deviation + 1e-3 * deviation.mean() + 1e-12](const Dataset& data) {
    data.values.sub_(mean).div_(scale);
    return data;
  };
  const auto held_out = [&](const Dataset& part) {
    return standardised(pooled_features(saved, part, side, stride));
  };
  const auto classifier = fit_classifier(standardised(training), held_out(pictures.validation),
                                         {"logistic", {0.3, 0.1, 0.03, 0.01}});
  return {100 * (1 - classifier.validation_error),
          100 * (1 - classifier.error(held_out(pictures.test)).value)};
}

}  // namespace harmonium::papers
