#include "flip_objective.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// 1/(1 + u)².
class RatioMatching : public FlipObjective {
 public:
  using FlipObjective::FlipObjective;

 protected:
  Tensor unit_losses(const Tensor& log_u, int64_t states) const override { return ratio_loss(log_u, states); }
};

const bool rm_registered = register_objective<RatioMatching>("harmonium/rm");

}  // namespace
}  // namespace harmonium::objectives
