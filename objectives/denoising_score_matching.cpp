#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "level_loss.hpp"

namespace harmonium::objectives {
namespace {

/// ½‖∇F(v + σε) − ε/σ‖². Positive units get their noise on log v, which keeps them in their support.
///
/// The term ∇F·ε/σ gives the gradient a variance of order 1/σ². Where σ is small beside the data's spread,
/// each row is therefore taken with both ε and −ε. That term is then a difference quotient, which tends to
/// score matching's curvature.
///
/// A model that reads a level of noise is fitted at all of its levels, and not at one σ.
class DenoisingScoreMatching : public Objective {
 public:
  explicit DenoisingScoreMatching(const Options& options)
      : sigma_(options.number("sigma", 0.3)),
        sigma_given_(options.has("sigma")),
        antithetic_below_(options.number("antithetic_below", 0.25)) {
    if (sigma_ <= 0) throw Error("option 'sigma' is the noise's standard deviation, and must be positive");
  }

  Traits traits() const override {
    return {.uses = {"score"}, .takes_context = true, .can_be_replayed = true, .over_levels = over_levels_};
  }

  void require(Model& model) const override {
    require_continuous_units(model, {"real", "angle", "positive"});
    require_exact(model);
    if (model.reads_level() && sigma_given_)
      throw Error("the model's own levels set the noise; leave out the option 'sigma'");
    const auto route = explain(model).routes.at("score");
    if (route.path == "refused") throw Error(route.reason);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    Draws draws{{"noise", gaussian_noise(model, batch, generator)}};
    if (over_levels_) draws["levels"] = draw_levels(model, batch.values.size(0), generator);
    if (over_levels_ && antithetic_) draws["opposite"] = -draws["noise"];
    return draws;
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    if (over_levels_) return loss_over_levels(model, batch, draws, 0);
    const auto& noise = draws.at("noise");
    const auto shifted = [&](double step) {
      const auto v = batch.values.add(noise, step);
      return positive_.defined() ? torch::where(positive_, batch.values * (step * noise).exp(), v) : v;
    };
    const auto v = shifted(sigma_), all = antithetic_ ? torch::cat({v, shifted(-sigma_)}) : v;
    auto slope = score(model, all);
    if (positive_.defined()) slope = torch::where(positive_, slope * all + 1, slope);
    // The other blocks are fitted to the same noisy rows, so that both parts have one optimum.
    const Batch noisy{v, batch.weights};
    if (!antithetic_)
      return with_ratio_matching({0.5 * batch.mean(slope.add(noise, 1 / sigma_).square().sum(1))}, model,
                                 noisy);

    const auto sides = slope.chunk(2);
    const auto varying =
        0.25 * (sides[0].square() + sides[1].square()) + (sides[0] - sides[1]) * noise / (2 * sigma_);
    auto loss = with_ratio_matching({batch.mean(varying.sum(1))}, model, noisy);
    // In float32 the constant ½‖ε/σ‖² would swamp the differences by which a run chooses its best epoch.
    loss.value = loss.value.to(torch::kDouble) +
                 batch.mean(noise.square().sum(1)).to(torch::kDouble) / (2 * sigma_ * sigma_);
    return loss;
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    for (const auto& block : model.modelled_layer()) {
      if (block.units.support != "positive") continue;
      if (!positive_.defined()) positive_ = torch::zeros_like(data.values[0], torch::kBool);
      positive_.narrow(0, block.offset, block.units.width()).fill_(true);
    }
    const auto x =
        positive_.defined() ? torch::where(positive_, data.values.log(), data.values) : data.values;
    const auto variances = on_continuous_units(model, (x - x.mean(0)).square()).mean(0);
    const double spread =
        std::sqrt(variances.sum().item<double>() / std::max(1.0, (variances > 0).sum().item<double>()));
    over_levels_ = model.reads_level();
    antithetic_ =
        (over_levels_ ? model.level_range().lowest : sigma_) < antithetic_below_ * (spread > 0 ? spread : 1);
  }

 private:
  double sigma_;
  bool sigma_given_;
  double antithetic_below_;  // σ over the data's spread
  Tensor positive_;
  bool antithetic_ = false;
  bool over_levels_ = false;
};

const bool dsm_registered = register_objective<DenoisingScoreMatching>("harmonium/dsm");

}  // namespace
}  // namespace harmonium::objectives
