#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "stepped_loss.hpp"

namespace harmonium::objectives {
namespace {

/// ½‖∇F‖² − r′(∇²F)r, with random signs r.
class SlicedScoreMatching : public Objective {
 public:
  Traits traits() const override {
    return {.uses = {"score"}, .takes_context = true, .can_be_replayed = true};
  }
  void require(Model& model) const override {
    require_continuous_units(model, {"real", "angle"});
    require_exact(model);
    require_smooth(model);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    return {{"signs",
             on_continuous_units(
                 model, 2 * torch::randint(2, batch.values.sizes(), generator, batch.values.options()) - 1)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto& signs = draws.at("signs");
    const auto [slope, change] = score_along(model, batch.values, signs);
    return with_ratio_matching({batch.mean(0.5 * slope.square().sum(1) + (change * signs).sum(1))}, model,
                               batch);
  }
};

const bool ssm_registered = register_objective<SlicedScoreMatching>("harmonium/ssm");

}  // namespace
}  // namespace harmonium::objectives
