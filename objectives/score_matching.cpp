#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// error + variance − curvature, by the latent-variable theorem. An option of each name weights that term.
class ScoreMatching : public Objective {
 public:
  explicit ScoreMatching(const Options& options)
      : factors_{options.number("error", 1), options.number("variance", 1), -options.number("curvature", 1)} {
  }

  Traits traits() const override { return {.supports = {"real"}, .uses = {"score_terms"}}; }
  void require(Model& model) const override { require_smooth(model); }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto terms = score_terms(model, batch.values);
    const auto means = batch.mean(torch::stack({terms.error, terms.variance, terms.curvature}, 1));
    if (!weights_.defined() || weights_.dtype() != means.dtype() || weights_.device() != means.device() ||
        weights_.is_inference())
      weights_ = torch::tensor(factors_, means.options());
    return {means.dot(weights_), {{"error", means[0]}, {"variance", means[1]}, {"curvature", means[2]}}};
  }

 private:
  std::vector<double> factors_;
  Tensor weights_;  // The same, in the model's type and on its device.
};

const bool sm_registered = register_objective<ScoreMatching>("harmonium/sm");

}  // namespace
}  // namespace harmonium::objectives
