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

/// The same for a table that does not change, such as an index. The device's copy is kept, and is found by
/// the table's contents, so a step that reads it can be replayed. It must not be written to.
Tensor table_on(const Tensor& table, const torch::TensorOptions& options);
Tensor table_on(const std::vector<int64_t>& index, torch::Device device);

}  // namespace harmonium::detail
