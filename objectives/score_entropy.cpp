#include "harmonium/derive.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/levels.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// Lou, Meng and Ermon's score entropy. Each unit of x is drawn anew with probability p, which gives y. A
/// move from y to z has the model's ratio r = exp(F(y) − F(z)), the noise's ratio q = P(z|x)/P(y|x), and the
/// loss r − q + q log(q/r). Weighing it by p/states makes the integral over τ a bound on the likelihood.
///
/// Ratios of neighbours do not tie one level to the next, so modes that lie apart at a low level could have
/// any weights there. As in dual score matching, a second term fits ∂F/∂τ to −∂ log P(y|x)/∂τ.
class ScoreEntropy : public Objective {
 public:
  explicit ScoreEntropy(const Options& options) : level_weight_(options.number("level_weight", 10)) {
    if (!(level_weight_ >= 0)) throw Error("option 'level_weight' must be 0 or more");
  }

  Traits traits() const override {
    return {.supports = {"binary", "spin", "one-hot"},
            .uses = {"flip_differences", "slopes_at"},
            .takes_context = true,
            .can_be_replayed = true,
            .over_levels = true};
  }
  void require(Model& model) const override { require_exact(model); }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const auto levels = draw_levels(model, batch.values.size(0), generator);
    return {{"levels", levels},
            {"noisy", corrupt_rows(model.modelled_layer(), batch.values, levels, generator)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto &levels = draws.at("levels"), &noisy = draws.at("noisy");
    const auto differences = flip_differences_at(model, noisy, levels);
    const auto p = levels.unsqueeze(2);
    auto entropy = torch::zeros_like(levels).squeeze(1), target = entropy;
    double count = 0;
    for (const auto& [name, units, offset] : model.modelled_layer()) {
      const auto own = [&](const Tensor& all) {  // [rows, units, columns of one]
        return all.narrow(1, offset, units.width()).unflatten(1, {-1, units.states});
      };
      const auto x = own(batch.values), y = own(noisy);
      const auto states = static_cast<double>(std::max<int64_t>(units.states, 2));
      const auto kept = (x == y).all(2, true).to(x.dtype()), restores = units.states > 1 ? x : 1 - kept;
      const auto chance = p / states + (1 - p) * kept;
      const auto q = (p / states + (1 - p) * restores) / chance, log_r = -own(differences);
      const auto losses = (log_r.exp() - q + q * (q.log() - log_r)) * (p / states);
      entropy = entropy + (units.states > 1 ? losses * (1 - y) : losses).sum({1, 2});
      target = target + (p * (1 - p) * (kept - 1 / states) / chance).sum({1, 2});
      count += static_cast<double>(units.count());
    }
    const auto moves = batch.mean(entropy);
    if (level_weight_ == 0) return {moves};
    const auto level = batch.mean((slopes_at(model, noisy, levels).by_level - target).square()) / count;
    return {moves + level_weight_ * level, {{"moves", moves}, {"level", level}}};
  }

 private:
  double level_weight_;
};

const bool score_entropy_registered = register_objective<ScoreEntropy>("harmonium/score-entropy");

}  // namespace
}  // namespace harmonium::objectives
