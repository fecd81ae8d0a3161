#include "flip_objective.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// 1/(1 + u)².
class RatioMatching : public FlipObjective {
 public:
  using FlipObjective::FlipObjective;

 protected:
  // The derivative of sigmoid is computed as y(1 − y), which has no digits left near y = 1.
  Tensor unit_losses(const Tensor& log_u, int64_t /*states*/) const override {
    return (2 * torch::log_sigmoid(-log_u)).exp();
  }
};

const bool rm_registered = register_objective<RatioMatching>("harmonium/rm");

}  // namespace
}  // namespace harmonium::objectives
