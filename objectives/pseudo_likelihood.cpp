#include "flip_objective.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// −log p(unit | the other units): log(1 + 1/u) for a bit, and the cross-entropy for a one-hot unit.
class PseudoLikelihood : public FlipObjective {
 public:
  using FlipObjective::FlipObjective;

 protected:
  Tensor unit_losses(const Tensor& log_u, int64_t states) const override {
    return states == 1 ? detail::logarithmic_flip_loss(log_u)
                       : (-log_u).unflatten(1, {-1, states}).logsumexp(2);
  }
};

const bool pl_registered = register_objective<PseudoLikelihood>("harmonium/pl");

}  // namespace
}  // namespace harmonium::objectives
