#pragma once

#include <c10/core/Device.h>

#include <memory>

namespace harmonium::detail {

/// While any of these lives for a GPU, products and convolutions keep all of float32's digits, and cuDNN
/// takes only algorithms that repeat to the bit. TF32 would leave three digits, which a difference of
/// energies or a Laplacian cannot spare. The last to end gives LibTorch's settings back. With
/// HARMONIUM_TF32=1 in the environment, those for TF32 are left alone.
class DeviceArithmetic {
 public:
  explicit DeviceArithmetic(c10::Device device);

 private:
  std::shared_ptr<void> hold_;
};

}  // namespace harmonium::detail
