#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "level_loss.hpp"

namespace harmonium::objectives {
namespace {

/// Guth, Kadkhodaie and Simoncelli's dual score matching. Denoising fixes the shape of each mode. The slope
/// of F by the level carries each mode's weight, and log Z, down from the level at which all modes are one.
class DualScoreMatching : public Objective {
 public:
  explicit DualScoreMatching(const Options& options)
      : level_weight_(options.number("level_weight", 1)), antithetic_(options.flag("antithetic", true)) {
    if (!(level_weight_ > 0)) throw Error("option 'level_weight' must be positive; use dsm for no such term");
  }

  Traits traits() const override {
    return {.supports = {"real"},
            .uses = {"score", "slopes_at"},
            .takes_context = true,
            .can_be_replayed = true,
            .over_levels = true};
  }

  void require(Model& model) const override {
    require_exact(model);
    const auto route = explain(model).routes.at("score");
    if (route.path == "refused") throw Error(route.reason);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const auto noise = gaussian_noise(model, batch, generator);
    Draws draws{{"levels", draw_levels(model, noise.size(0), generator)}, {"noise", noise}};
    if (!antithetic_) return draws;
    // The level's target is noisy through ‖ε‖. So the opposite of a long ε is short: the lengths of fresh
    // noise are dealt out in the reverse order, which leaves each row's opposite standard normal.
    const auto lengths = noise.norm(2, 1);
    const auto fresh = std::get<0>(gaussian_noise(model, batch, generator).norm(2, 1).sort(0, true));
    draws["opposite"] =
        -noise * (fresh.take(lengths.argsort().argsort()) / lengths.clamp_min(1e-20)).unsqueeze(1);
    return draws;
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    return loss_over_levels(model, batch, draws, level_weight_);
  }

 private:
  double level_weight_;
  bool antithetic_;
};

const bool dual_registered = register_objective<DualScoreMatching>("harmonium/dual");

}  // namespace
}  // namespace harmonium::objectives
