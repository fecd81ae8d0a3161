#pragma once

#include <fmt/format.h>

#include "harmonium/objective.hpp"
#include "harmonium/sampled.hpp"
#include "harmonium/value_check.hpp"
#include "stepped_loss.hpp"

namespace harmonium::objectives {

/// A loss that is a sum over units of a function of log u = F(flipped) − F(x). With the option "flips", each
/// step uses that many units, drawn at random, and scales their sum to keep it unbiased. Continuous blocks
/// beside the others get score matching.
class FlipObjective : public Objective {
 public:
  explicit FlipObjective(const Options& options) : flips_(options.integer("flips", 0)) {
    if (flips_ < 0) throw Error("option 'flips' is negative; give a number of units, or 0 for all");
  }

  Traits traits() const override {
    return {.uses = {"flip_differences"},
            .takes_context = true,
            .skips_blank_units = true,
            .can_be_replayed = true};
  }

  void require(Model& model) const override {
    const auto& first = model.visible_layer().front();
    if (!has_stepped_units(model))
      throw Error(
          fmt::format("it needs binary or spin or one-hot visible units, or counts, and block '{}' is {}",
                      first.name, first.units.support));
    require_exact(model);
    if (has_continuous_units(model)) require_smooth(model);
    if (flips_ > 0 && !all_alike(model))
      throw Error("option 'flips' needs visible units that are all discrete and alike");
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    if (flips_ == 0 || flips_ >= units(model)) return {};
    return {{"units", torch::randperm(units(model), generator, batch.values.options().dtype(torch::kLong))
                          .slice(0, 0, flips_)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto& v = batch.values;
    const auto loss = [this](const Tensor& log_u, int64_t count) { return unit_losses(log_u, count); };
    if (all_alike(model)) {
      const auto chosen = draws.contains("units") ? draws.at("units") : Tensor();
      const auto log_u = flip_differences(model, v, chosen);
      const auto x = chosen.defined() && states(model) > 1
                         ? v.unflatten(1, {-1, states(model)}).index_select(1, chosen).flatten(1)
                         : v;
      return {batch.mean(sum_of_moves(loss, log_u, x, states(model))) *
              (static_cast<double>(v.size(1)) / static_cast<double>(log_u.size(1)))};
    }
    const auto stepped = batch.mean(stepped_loss(model, v, loss));
    if (!has_continuous_units(model)) return {stepped};
    const auto [error, variance, curvature] = score_terms(model, v);
    const auto continuous = batch.mean(error + variance - curvature);
    return {stepped + continuous, {{"discrete", stepped}, {"continuous", continuous}}};
  }

 protected:
  /// A `MoveLoss`.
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
  static bool all_alike(const Model& model) {
    const auto& first = model.visible_layer().front().units;
    return model.context_width() == 0 && first.discrete() &&
           std::ranges::all_of(model.visible_layer(), [&](const Block& block) {
             return block.units.support == first.support && block.units.states == first.states;
           });
  }
  static int64_t states(const Model& model) { return model.visible_layer().front().units.states; }
  static int64_t units(const Model& model) { return width(model.visible_layer()) / states(model); }

  int64_t flips_;
};

}  // namespace harmonium::objectives
