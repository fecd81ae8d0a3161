#pragma once

#include <fmt/format.h>

#include "harmonium/objective.hpp"
#include "harmonium/sampled.hpp"
#include "harmonium/value_check.hpp"

namespace harmonium::objectives {

/// A loss that is a sum over units of a function of log u = F(flipped) − F(x). With the option "flips", each
/// step uses that many units, drawn at random, and scales their sum to keep it unbiased.
class FlipObjective : public Objective {
 public:
  explicit FlipObjective(const Options& options) : flips_(options.integer("flips", 0)) {
    if (flips_ < 0) throw Error("option 'flips' is negative; give a number of units, or 0 for all");
  }

  Traits traits() const override { return {.supports = {"binary", "spin"}, .uses = {"flip_differences"}}; }

  void require(Model& model) const override {
    require_exact(model);
    const auto route = explain(model).routes.at("flip_differences");
    if (route.path == "refused") throw Error(route.reason);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    if (flips_ == 0 || flips_ >= units(model)) return {};
    return {{"units", torch::randperm(units(model), generator, batch.values.options().dtype(torch::kLong))
                          .slice(0, 0, flips_)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto chosen = draws.contains("units") ? draws.at("units") : Tensor();
    const auto losses = unit_losses(flip_differences(model, batch.values, chosen), states(model));
    const double scale = static_cast<double>(units(model)) / static_cast<double>(losses.size(1));
    return {batch.mean(losses.sum(1)) * scale};
  }

 protected:
  /// [rows, units] from [rows, units · states].
  virtual Tensor unit_losses(const Tensor& log_u, int64_t states) const = 0;

  /// exp(exponent), or an error if the type cannot hold it with room for sums and gradients.
  static Tensor checked_exp(const Tensor& exponent, const char* objective) {
    const bool single = exponent.scalar_type() == torch::kFloat;
    const double limit =
        std::log((single ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max()) /
                 (4 * static_cast<double>(exponent.numel())));
    check_greatest(exponent, [=](double largest) {
      if (!(largest > limit)) return;
      throw Error(fmt::format("{} overflows {}, with a term of exp({:.4g}); use {}pl or rm", objective,
                              single ? "float32" : "float64", largest, single ? "--dtype float64, " : ""));
    });
    return exponent.exp();
  }

 private:
  static int64_t states(const Model& model) { return model.visible_layer().front().units.states; }
  static int64_t units(const Model& model) { return width(model.visible_layer()) / states(model); }

  int64_t flips_;
};

}  // namespace harmonium::objectives
