#pragma once

#include "harmonium/core.hpp"
#include "util/device.hpp"

namespace harmonium::detail {

/// `x.to(options)`, without waiting for the work that is queued on the device.
inline Tensor uploaded(const Tensor& x, const torch::TensorOptions& options) {
  if (!is_host(x.device()) || is_host(options.device())) return x.to(options);
  const auto ready = x.to(options.dtype()).contiguous();
  return (options.device().is_cuda() ? ready.pin_memory() : ready).to(options, /*non_blocking=*/true);
}

}  // namespace harmonium::detail
