#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// ½‖∇F‖², the theorem's error term alone: the autoencoder without regularisation.
class Autoencoder : public Objective {
 public:
  Traits traits() const override { return {.supports = {"real"}, .uses = {"score"}}; }

  void require(Model& model) const override {
    if (model.hidden_layer().empty()) throw Error("an autoencoder needs hidden units");
    require_exact(model);
    const auto route = explain(model).routes.at("score");
    if (route.path == "refused") throw Error(route.reason);
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto error = 0.5 * batch.mean(score(model, batch.values).square().sum(1));
    return {error, {{"error", error}}};
  }
};

const bool ae_registered = register_objective<Autoencoder>("harmonium/ae");

}  // namespace
}  // namespace harmonium::objectives
