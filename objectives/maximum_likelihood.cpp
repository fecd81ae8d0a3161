#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// F(v) + log Z, with Z by enumeration.
class MaximumLikelihood : public Objective {
 public:
  Traits traits() const override {
    return {.uses = {"free_energy", "log_partition"}, .can_be_replayed = true};
  }
  void require(Model& model) const override {
    require_exact(model);
    require_enumerable(model);
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto energies = free_energy(model, batch.values), log_z = log_partition(model);
    return {batch.mean(energies + log_z), {{"free_energy", batch.mean(energies)}, {"log_z", log_z}}};
  }
};

const bool ml_registered = register_objective<MaximumLikelihood>("harmonium/ml");

}  // namespace
}  // namespace harmonium::objectives
