#include "applications/pictures/overlapping_tiles.hpp"

namespace harmonium::detail {
namespace {

constexpr int64_t widest_overlap = 32;
constexpr int64_t pixels_at_a_time = 1 << 15;

/// Where the tiles along one axis begin, and the weight of each of their pixels.
struct TileAxis {
  TileAxis(int64_t length, int64_t side, bool any_size) {
    // Only the rim of a large tile is spoilt. Patches are all averaged, as each has little context.
    const auto overlap =
        any_size ? std::min(widest_overlap, side / 2) : side - std::max<int64_t>(1, side / 4);
    const auto gaps = (length - side + side - overlap - 1) / (side - overlap);
    for (int64_t i = 0; i <= gaps; ++i) starts.push_back(gaps == 0 ? 0 : (length - side) * i / gaps);
    const auto inwards = torch::arange(1, side + 1, torch::kFloat);
    const auto ramp = (torch::minimum(inwards, inwards.flip(0)) / std::max<int64_t>(overlap, 1)).clamp_max(1);
    weights = any_size ? ramp.pow(4) : ramp;
  }

  std::vector<int64_t> starts;
  Tensor weights;
};

}  // namespace

Tensor over_tiles(const PicturePrior& prior, Tensor x, Tensor missing, const TileWork& work,
                  const std::function<void(double)>& on_progress, bool only_gaps) {
  const auto height = x.size(1), width = x.size(2), down = prior.shape()[1], across = prior.shape()[2];
  // A picture smaller than a tile is mirrored until it fills one.
  for (const int64_t axis : {1, 2}) {
    for (auto* planes : {&x, &missing}) {
      while (planes->defined() && planes->size(axis) < prior.shape()[axis])
        *planes = torch::cat({*planes, planes->flip(axis)}, axis).slice(axis, 0, prior.shape()[axis]);
    }
  }
  const TileAxis rows(x.size(1), down, prior.any_size()), columns(x.size(2), across, prior.any_size());
  const auto weights = torch::outer(rows.weights, columns.weights).to(x.dtype());
  const auto count = std::ssize(rows.starts) * std::ssize(columns.starts);
  const auto tile = [&](const Tensor& planes, int64_t i) {
    return planes.narrow(1, rows.starts[i / columns.starts.size()], down)
        .narrow(2, columns.starts[i % columns.starts.size()], across);
  };
  const auto total = torch::zeros_like(x), weight = torch::zeros_like(x.slice(0, 0, 1));
  const auto batch = std::max<int64_t>(1, pixels_at_a_time / (down * across));
  for (int64_t first = 0; first < count; first += batch) {
    const auto last = std::min(count, first + batch);
    const auto stacked = [&](const Tensor& planes) {
      std::vector<Tensor> tiles;
      for (int64_t i = first; planes.defined() && i < last; ++i) tiles.push_back(tile(planes, i));
      return tiles.empty() ? Tensor() : torch::stack(tiles).to(prior.options().device());
    };
    auto results = stacked(x);
    const auto gaps = stacked(missing);
    if (!only_gaps) {
      results = work(results, gaps);
    } else if (const auto wanted = gaps.flatten(1).any(1).nonzero().flatten(); wanted.numel() > 0) {
      results.index_copy_(0, wanted, work(results.index_select(0, wanted), gaps.index_select(0, wanted)));
    }
    results = results.cpu();
    for (int64_t i = first; i < last; ++i) {
      tile(total, i).addcmul_(results[i - first], weights);
      tile(weight, i).add_(weights);
    }
    on_progress(static_cast<double>(last) / static_cast<double>(count));
  }
  return total.div_(weight).slice(1, 0, height).slice(2, 0, width);
}

}  // namespace harmonium::detail
