#pragma once

#include "capture/record.hpp"
#include "derive/forward_pass.hpp"
#include "model/cache.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

/// Calls a model's energy on flat blocks and checks the result's shape.
class Energy {
 public:
  /// With a seed, every call sees the same random draws, so that differences of the energy have a meaning.
  explicit Energy(Model& model, std::optional<uint64_t> seed = {})
      : model_(&model), owner_(ModelCache::of(model)), seed_(seed) {}

  Tensor operator()(const Tensor& v, const std::vector<Tensor>& h) const;
  Record record(const Tensor& v, const std::vector<Tensor>& h) const;

  /// As a function of v and then the blocks of h.
  TensorFunction function() const;
  /// An energy that calls such a function, and not the model.
  Energy through(TensorFunction substitute) const;

  /// Refuses if the model has been destroyed, as it may have been by the time of a backward pass.
  Model& model() const;

 private:
  Tensor evaluate(const Tensor& v, const std::vector<Tensor>& h) const;

  Model* model_;
  std::weak_ptr<ModelCache> owner_;
  std::optional<uint64_t> seed_;
  TensorFunction substitute_;
};

}  // namespace harmonium::detail
