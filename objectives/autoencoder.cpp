#include <torch/utils.h>

#include "harmonium/autoencoder_module.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// The squared error of real units, and the cross-entropy of the others, after encoding and decoding.
class Reconstruction : public Objective {
 public:
  Traits traits() const override { return {.uses = {"reconstruct"}, .can_be_replayed = true}; }

  void require(Model& model) const override {
    if (model.hidden_layer().empty()) throw Error("an autoencoder needs hidden units");
    const torch::NoGradGuard no_gradients;
    const auto decoded =
        reconstruct(model, torch::ones({1, width(model.visible_layer())}, model.tensor_options()));
    if (!decoded.any().item<bool>() && !is_module(model) && explain(model).visible_families.empty())
      throw Error(
          "E[v|h] is zero, since the hidden units set only the covariance, so nothing can be decoded");
  }

 protected:
  static bool is_module(const Model& model) { return dynamic_cast<const Autoencoder*>(&model) != nullptr; }
  static Tensor mean_loss(Model& model, const Batch& batch, const Tensor& input) {
    return batch.mean(reconstruction_loss(model, batch.values, encode(model, input)));
  }
};

/// No regularisation. For one energy over real units that is ½‖∇F‖², the theorem's error term alone.
class PlainAutoencoder : public Reconstruction {
 public:
  Traits traits() const override { return {.uses = {"score", "reconstruct"}, .can_be_replayed = true}; }

  void require(Model& model) const override {
    if (model.hidden_layer().empty() || !has_error_term(model)) return Reconstruction::require(model);
    require_exact(model);
    const auto route = explain(model).routes.at("score");
    if (route.path == "refused") throw Error(route.reason);
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto error = has_error_term(model) ? 0.5 * batch.mean(score(model, batch.values).square().sum(1))
                                             : mean_loss(model, batch, batch.values);
    return {error, {{"error", error}}};
  }

 private:
  static bool has_error_term(const Model& model) {
    return !is_module(model) && std::ranges::all_of(model.visible_layer(), [](const Block& block) {
      return block.units.support == "real";
    });
  }
};

/// Reconstructs each row from a corrupted copy.
class DenoisingAutoencoder : public Reconstruction {
 public:
  explicit DenoisingAutoencoder(const Options& options) : noise_(options.number("noise", 0.3)) {}

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    return {{"noisy", corrupt_rows(model.visible_layer(), batch.values, noise_, generator)}};
  }
  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    return {mean_loss(model, batch, draws.at("noisy"))};
  }

 private:
  double noise_;
};

/// Adds weight·‖∂ĥ/∂v‖².
class ContractiveAutoencoder : public Reconstruction {
 public:
  explicit ContractiveAutoencoder(const Options& options) : weight_(options.number("weight", 0.1)) {
    if (weight_ < 0) throw Error("option 'weight' multiplies the contraction, and must not be negative");
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& /*draws*/) override {
    const auto error = mean_loss(model, batch, batch.values),
               slopes = batch.mean(contraction(model, batch.values));
    return {error + weight_ * slopes, {{"reconstruction", error}, {"contraction", slopes}}};
  }

 private:
  double weight_;
};

const bool autoencoders_registered = register_objective<PlainAutoencoder>("harmonium/ae") &&
                                     register_objective<DenoisingAutoencoder>("harmonium/dae") &&
                                     register_objective<ContractiveAutoencoder>("harmonium/cae");

}  // namespace
}  // namespace harmonium::objectives
