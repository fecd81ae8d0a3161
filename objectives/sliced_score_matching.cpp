#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

#include "derive/derivation.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"
#include "util/autograd.hpp"

namespace harmonium::objectives {
namespace {

/// ½‖∇F‖² − r′(∇²F)r, with random signs r.
class SlicedScoreMatching : public Objective {
 public:
  Traits traits() const override { return {.supports = {"real"}, .uses = {"score"}}; }
  void require(Model& model) const override { require_smooth(model); }

  Draws draw(Model& /*model*/, const Batch& batch, Generator& generator) override {
    return {{"signs", 2 * torch::randint(2, batch.values.sizes(), generator, batch.values.options()) - 1}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const bool differentiable = torch::GradMode::is_enabled();
    const detail::Differentiating enabled;
    const auto signs = detail::ordinary(draws.at("signs"));
    const auto v = detail::variable(batch.values.detach());
    detail::Derivation derivation(model);
    derivation.require_smooth(v);
    const auto slope = derivation.score(v);
    auto loss = 0.5 * slope.square().sum(1);
    // An energy that is linear in v has a slope with no derivative.
    const auto change = slope.requires_grad() ? torch::autograd::grad({slope}, {v}, {signs}, true,
                                                                      differentiable, /*allow_unused=*/true)
                                                    .front()
                                              : Tensor();
    if (change.defined()) loss = loss + (change * signs).sum(1);
    return {batch.mean(differentiable ? loss : loss.detach())};
  }
};

const bool ssm_registered = register_objective<SlicedScoreMatching>("harmonium/ssm");

}  // namespace
}  // namespace harmonium::objectives
