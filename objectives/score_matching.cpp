#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// error + variance − curvature, by the latent-variable theorem. An option of each name weights that term.
class ScoreMatching : public Objective {
 public:
  explicit ScoreMatching(const Options& options)
      : error_(options.number("error", 1)),
        variance_(options.number("variance", 1)),
        curvature_(options.number("curvature", 1)) {}

  Traits traits() const override { return {.supports = {"real"}, .uses = {"score_terms"}}; }
  void require(Model& model) const override { require_smooth(model); }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto terms = score_terms(model, batch.values);
    const auto error = batch.mean(terms.error), variance = batch.mean(terms.variance),
               curvature = batch.mean(terms.curvature);
    return {(error * error_).add(variance, variance_).sub(curvature, curvature_),
            {{"error", error}, {"variance", variance}, {"curvature", curvature}}};
  }

 private:
  double error_;
  double variance_;
  double curvature_;
};

const bool registered = register_objective<ScoreMatching>("harmonium/sm");

}  // namespace
}  // namespace harmonium::objectives
