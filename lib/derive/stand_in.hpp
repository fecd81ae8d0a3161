#pragma once

#include <vector>

#include "harmonium/model.hpp"

namespace harmonium::detail {

enum class Nudge : uint8_t { any_sign, away_from_zero, none };

/// While it lives, a module's parameters and buffers hold copies, which may be changed freely. The floating
/// ones are of another type. Graphs built from the originals stay valid.
class StandIn {
 public:
  StandIn(const torch::nn::Module& module, torch::ScalarType type, bool keep_gradients = false);
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn();

  /// Moves the trainable parameters off zero. A `size` of 1 would change a layer's outputs by about 1.
  void nudge(Nudge kind, double size) const;

 private:
  struct Saved {
    Tensor tensor;
    Tensor data;
    bool requires_grad;
  };
  std::vector<Saved> saved_;
};

}  // namespace harmonium::detail
