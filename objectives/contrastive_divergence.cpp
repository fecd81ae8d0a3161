#include "contrastive.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// CD-k: the chains restart at the data, and so share the data's weights.
class ContrastiveDivergence : public Contrastive {
 public:
  using Contrastive::Contrastive;

  Traits traits() const override {
    auto own = Contrastive::traits();
    own.takes_context = true;  // Each chain has its row's.
    return own;
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    Chains chains{batch.values};
    auto draws = run(model, batch, chains, generator);
    if (batch.weights.defined()) draws["weights"] = batch.weights;
    return draws;
  }
};

const bool cd_registered = register_objective<ContrastiveDivergence>("harmonium/cd");

}  // namespace
}  // namespace harmonium::objectives
