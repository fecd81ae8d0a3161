#pragma once

#include <torch/nn/module.h>

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A module that holds more than its parameters and buffers, as one that is written in Python can.
class HasExtraState {
 public:
  virtual ~HasExtraState() = default;

  virtual NamedTensors extra_state() = 0;
  /// Calls `load_tensors` once there is a place for each parameter and buffer.
  virtual void restore(const NamedTensors& extra, const std::function<void()>& load_tensors) = 0;
};

/// That of the module, or of one that it wraps, each under "extra/" and its name.
NamedTensors extra_state_of(torch::nn::Module& module);
/// The reverse, from those of `arrays` whose names start with `prefix`.
void restore_with_extra_state(torch::nn::Module& module, const NamedTensors& arrays,
                              const std::string& prefix, const std::function<void()>& load_tensors);

}  // namespace harmonium::detail
