#include "flip_objective.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// Minimum probability flow to all one-bit neighbours: u^(−½).
class ProbabilityFlow : public FlipObjective {
 public:
  using FlipObjective::FlipObjective;

 protected:
  Tensor unit_losses(const Tensor& log_u, int64_t /*states*/) const override {
    return checked_exp(-0.5 * log_u, "mpf");
  }
};

const bool mpf_registered = register_objective<ProbabilityFlow>("harmonium/mpf");

}  // namespace
}  // namespace harmonium::objectives
