#pragma once

#include <list>

#include "harmonium/model.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

enum class Nudge : uint8_t { any_sign, away_from_zero, none };

/// While it lives, a module's parameters and buffers hold copies, which may be changed freely. The floating
/// ones are of another type. The originals, with their versions, hooks, gradients and graphs, are untouched.
class ScopedParameterCopy {
 public:
  ScopedParameterCopy(const torch::nn::Module& module, torch::ScalarType type, bool keep_gradients = false);

  /// Moves the trainable parameters off zero. A `size` of 1 would change a layer's outputs by about 1.
  void nudge(Nudge kind, double size, uint64_t seed = 0) const;

 private:
  /// One tensor's own contents, for as long as it holds others.
  struct Original {
    explicit Original(const Tensor& of);
    Original(const Original&) = delete;
    Original& operator=(const Original&) = delete;
    ~Original();

    Tensor tensor;
    Tensor data;  // With the tensor's version counter.
    bool trainable;
    AsLeaf leaf;
  };
  std::list<Original> originals_;
};

}  // namespace harmonium::detail
