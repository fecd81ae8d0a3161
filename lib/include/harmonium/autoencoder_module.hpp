#pragma once

#include "harmonium/autoencoder.hpp"

namespace harmonium {

/// The autoencoder of a model, or of a stack in which each model takes the codes of the one before. It shares
/// their parameters, and each function is differentiable in those and in its input.
///
/// It is a `Model` too, which `ae`, `dae` and `cae` train and autoencoder.hpp takes, but it has no energy.
class Autoencoder : public Model {
 public:
  /// The layers, from the data upwards.
  using Models = std::vector<std::shared_ptr<Model>>;

  /// Of one model.
  explicit Autoencoder(std::shared_ptr<Model> model) : Autoencoder(Models{std::move(model)}) {}
  /// Of a stack. Refuses layers whose widths do not meet.
  explicit Autoencoder(Models layers);

  /// The top layer's codes, [rows, its hidden width].
  Tensor encode(const Tensor& v) const;
  /// From those codes back to [rows, visible width].
  Tensor decode(const Tensor& h) const;
  /// The reconstruction of v.
  Tensor forward(const Tensor& v) const { return decode(encode(v)); }

  /// Gives the decoder parameters of its own. `copies` are new models like the layers, and get their values.
  void untie(Models copies);

  /// The models that encode.
  const Models& layers() const { return layers_; }
  /// The layers themselves, until it is untied.
  const Models& decoders() const { return decoders_; }

  /// Refuses.
  Tensor energy(const Tensor& v, const Hidden& h) override;
  void constrain() override;

 private:
  Models layers_;
  Models decoders_;
};

}  // namespace harmonium
