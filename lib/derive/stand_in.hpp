#pragma once

#include <vector>

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// While it lives, a module's floating parameters and buffers hold copies of another type, which may be
/// changed freely. Graphs built from the originals stay valid.
class StandIn {
 public:
  StandIn(const torch::nn::Module& module, torch::ScalarType type);
  StandIn(const StandIn&) = delete;
  StandIn& operator=(const StandIn&) = delete;
  ~StandIn();

 private:
  struct Saved {
    Tensor tensor;
    Tensor data;
    bool requires_grad;
  };
  std::vector<Saved> saved_;
};

}  // namespace harmonium::detail
