#include "harmonium/restoration.hpp"
#include "util/fail.hpp"

namespace harmonium {

/// Chen, Zhu and Heng's rule. A picture's small patches lie near a subspace, so the lesser eigenvalues of
/// their covariance are the noise's variance, with errors that are symmetric. The picture's own are dropped
/// from the top until the mean of the rest is no more than their median.
double estimate_noise(const Tensor& picture) {
  if (picture.dim() != 3)
    detail::fail("the picture has shape {}; give [channels, height, width]", picture.sizes().vec());
  constexpr int64_t widest = 8, most_patches = 200'000, patches_for_a_pixel = 20;
  const auto height = picture.size(1), width = picture.size(2);
  const auto stride = static_cast<int64_t>(1 + std::sqrt(picture.numel() / most_patches));
  for (auto side = widest; side >= 3; --side) {
    const auto down = std::min(side, height), across = std::min(side, width), pixels = down * across;
    const auto patches = picture.unfold(1, down, stride).unfold(2, across, stride).reshape({-1, pixels});
    if (patches.size(0) < patches_for_a_pixel * pixels || pixels < 3) continue;
    auto variances = torch::linalg_eigvalsh(patches.cpu().to(torch::kDouble).t().cov());
    while (variances.numel() > 2 && (variances.mean() > variances.quantile(0.5)).item<bool>())
      variances = variances.slice(0, 0, -1);
    return variances.mean().clamp_min(0).sqrt().item<double>();
  }
  detail::fail("a picture of {} × {} is too small to show its noise; give that with --noise", height, width);
}

}  // namespace harmonium
