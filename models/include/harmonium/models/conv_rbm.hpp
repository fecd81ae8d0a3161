#pragma once

#include "harmonium/models/picture.hpp"

namespace harmonium::models {

/// The convolutional binary RBM: E = −Σ hₖ·(Wₖ∗v + bₖ) − a·v, with one a for each channel. With `pool`, at
/// most one unit is on in each square of that side: probabilistic max-pooling.
struct ConvRbm : Model {
  Picture picture;      ///< The layout of a row.
  int64_t stride;       ///< Between the places where a filter is applied.
  int64_t pool;         ///< The side of a pool; 1 for none.
  Tensor W;             ///< [filters, channels, size, size]
  Tensor visible_bias;  ///< a, [channels]
  Tensor hidden_bias;   ///< b, [filters]

  /// Reads "hidden", "size", "stride" and "pool".
  explicit ConvRbm(const Options& o) : picture(o), stride(o.size("stride", 1)), pool(o.size("pool", 1)) {
    const auto k = o.size("hidden", 16);
    W = register_parameter("W", 0.01 * torch::randn(picture.filters(k, o.size("size", 5))));
    visible_bias = register_parameter("visible_bias", torch::zeros({picture.channels}));
    hidden_bias = register_parameter("hidden_bias", torch::zeros({k}));
    visible("v", binary(picture.size()));
    const auto maps = picture.responses(W, stride);
    if (maps[1] < pool_height() || maps[2] < pool)
      throw Error("a pool is larger than the filters' responses; lower it with --set model.pool=N");
    hidden("h", at_most_one({k, maps[1] / pool_height(), maps[2] / pool}, pool_height() * pool));
  }

  /// A picture that is a single line is pooled along it alone.
  int64_t pool_height() const { return picture.height == 1 ? 1 : pool; }

  Tensor energy(const Tensor& v, const Hidden& h) override {
    const auto x = picture(v);
    auto u = torch::conv2d(x, W, hidden_bias, stride);
    // Responses past the last whole pool have no units.
    if (pool > 1) u = u.unfold(2, pool_height(), pool_height()).unfold(3, pool, pool).flatten(4);
    return -(u * h["h"]).flatten(1).sum(1) - (x * visible_bias.view({-1, 1, 1})).sum({1, 2, 3});
  }

  void initialise(const Batch& data) override {
    visible_bias.copy_(data.mean(picture(data.values).mean({2, 3})).logit(1e-3));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "sml", .steps = 3000};
  }
};

}  // namespace harmonium::models
