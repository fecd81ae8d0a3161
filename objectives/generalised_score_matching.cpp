#include "flip_objective.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// u⁻² − 2u.
class GeneralisedScoreMatching : public FlipObjective {
 public:
  using FlipObjective::FlipObjective;

 protected:
  void prepare(Model& /*model*/, const Batch& /*data*/) override {
    warn("gsm is unbounded below unless every state has weight in the data, so training by it may diverge");
  }

  Tensor unit_losses(const Tensor& log_u, int64_t /*states*/) const override {
    return checked_exp(-2 * log_u, "gsm") - 2 * checked_exp(log_u, "gsm");
  }
};

const bool gsm_registered = register_objective<GeneralisedScoreMatching>("harmonium/gsm");

}  // namespace
}  // namespace harmonium::objectives
