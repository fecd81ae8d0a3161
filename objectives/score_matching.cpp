#include <torch/utils.h>

#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"
#include "stepped_loss.hpp"

namespace harmonium::objectives {
namespace {

/// error + variance − curvature, by the latent-variable theorem. An option of each name weights that term.
/// Hidden units that cannot be summed out are drawn in independent pairs.
class ScoreMatching : public Objective {
 public:
  explicit ScoreMatching(const Options& options)
      : factors_{options.number("error", 1), options.number("variance", 1), -options.number("curvature", 1)},
        pairs_(options.size("pairs", 2)),
        inference_{"samples", options.integer("sweeps", 0)} {
    if (pairs_ < 2) throw Error("option 'pairs' must be at least 2, since the gradient holds a covariance");
  }

  Traits traits() const override {
    return {.uses = {"score_terms", "infer_hidden"},
            .takes_context = true,
            .only_reads_model = true,
            .can_be_replayed = true,
            .quadratic = factors_[0] > 0};
  }
  void require(Model& model) const override {
    require_continuous_units(model, {"real", "positive", "angle", "interval", "sphere", "simplex", "region"});
    if (has_stepped_units(model)) require_exact(model);
    require_smooth(model);
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    if (exact_) return {};
    const torch::NoGradGuard no_gradients;
    const auto v = batch.values.repeat({2 * pairs_, 1});
    const auto h = infer_hidden(model, v, generator, inference_).draw;
    return {{"hidden", h}, {"free_energy", partial_free_energy(model, v, h)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto [loss, means] = draws.contains("hidden")
                                   ? means_of(sampled_terms(model, batch.values, draws), batch, factors_)
                                   : mean_score_terms(model, batch, factors_);
    return with_ratio_matching(
        {loss, {{"error", means.error}, {"variance", means.variance}, {"curvature", means.curvature}}}, model,
        batch);
  }

 protected:
  void prepare(Model& model, const Batch& /*data*/) override { exact_ = is_exact(model); }

 private:
  /// With the slopes g and g′ at a pair of draws, ½g·g′ is unbiased for the error, and ½‖g − g′‖² for the
  /// variance between draws.
  ScoreTerms sampled_terms(Model& model, const Tensor& rows, const Draws& draws) const {
    const auto v = rows.repeat({2 * pairs_, 1});
    const auto& h = draws.at("hidden");
    const auto paired = [&](const Tensor& x) { return x.unflatten(0, {2, pairs_, -1}); };
    const auto slopes = partial_score(model, v, h), g = paired(slopes),
               flow = paired(metric_times(model, v, slopes));
    const auto within = partial_score_terms(model, v, h);
    const ScoreTerms terms{
        0.5 * (g[0] * flow[1]).sum(2),
        paired(within.variance).mean(0) + 0.5 * ((g[0] - g[1]) * (flow[0] - flow[1])).sum(2),
        paired(within.curvature).mean(0)};
    // The draws depend on the parameters, which adds −Cov[ℓ, ∇F(h) + ∇F(h′)] to the gradient. Importance
    // weights, all equal at the parameters that drew them, have that gradient; n/(n − 1) makes it unbiased.
    const auto rise = paired(partial_free_energy(model, v, h) - draws.at("free_energy")).sum(0);
    const auto n = static_cast<double>(pairs_);
    const auto weights = (-n / (n - 1) * rise).softmax(0);
    return {(weights * terms.error).sum(0), (weights * terms.variance).sum(0),
            (weights * terms.curvature).sum(0)};
  }

  std::array<double, 3> factors_;
  int64_t pairs_;
  InferenceOptions inference_;
  bool exact_ = true;
};

const bool sm_registered = register_objective<ScoreMatching>("harmonium/sm");

}  // namespace
}  // namespace harmonium::objectives
