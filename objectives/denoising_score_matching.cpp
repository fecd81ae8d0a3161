#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "stepped_loss.hpp"

namespace harmonium::objectives {
namespace {

/// ½‖∇F(v + σε) − ε/σ‖². Positive units get their noise on log v, which keeps them in their support.
class DenoisingScoreMatching : public Objective {
 public:
  explicit DenoisingScoreMatching(const Options& options) : sigma_(options.number("sigma", 0.3)) {
    if (sigma_ <= 0) throw Error("option 'sigma' is the noise's standard deviation, and must be positive");
  }

  Traits traits() const override { return {.uses = {"score"}, .takes_context = true}; }

  void require(Model& model) const override {
    require_continuous_units(model, {"real", "positive"});
    require_exact(model);
    const auto route = explain(model).routes.at("score");
    if (route.path == "refused") throw Error(route.reason);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    return {{"noise", on_continuous_units(
                          model, torch::randn(batch.values.sizes(), generator, batch.values.options()))}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto& noise = draws.at("noise");
    auto v = batch.values.add(noise, sigma_);
    if (positive_.defined()) v = torch::where(positive_, batch.values * (sigma_ * noise).exp(), v);
    auto slope = score(model, v);
    if (positive_.defined()) slope = torch::where(positive_, slope * v + 1, slope);
    // The other blocks are fitted to the same noisy rows, so that both parts have one optimum.
    return with_ratio_matching({0.5 * batch.mean(slope.add(noise, 1 / sigma_).square().sum(1))}, model,
                               {v, batch.weights});
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    for (const auto& block : model.modelled_layer()) {
      if (block.units.support != "positive") continue;
      if (!positive_.defined()) positive_ = torch::zeros_like(data.values[0], torch::kBool);
      positive_.narrow(0, block.offset, block.units.width()).fill_(true);
    }
  }

 private:
  double sigma_;
  Tensor positive_;
};

const bool dsm_registered = register_objective<DenoisingScoreMatching>("harmonium/dsm");

}  // namespace
}  // namespace harmonium::objectives
