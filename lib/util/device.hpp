#pragma once

#include <c10/core/Device.h>

#include "util/thresholds.hpp"

// What the library needs to know of a device. Nothing else asks which kind it is.
namespace harmonium::detail {

/// Whether the host can read a tensor's values there at no cost. Elsewhere a read stalls the queue of work.
inline bool is_host(c10::Device device) { return device.is_cpu(); }

/// Whether the library's own kernels run there, and are allowed to.
inline bool has_own_kernels(c10::Device device) { return is_host(device) && kernels_allowed(); }

/// A chunk of work should fit a CPU's cache, but must be large to keep a GPU busy.
inline int64_t numbers_in_a_chunk(c10::Device device) { return is_host(device) ? 1 << 20 : 1 << 25; }

}  // namespace harmonium::detail
