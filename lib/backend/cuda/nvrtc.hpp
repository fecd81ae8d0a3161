#pragma once

#include <string>

// NVIDIA's run-time compiler. It is loaded when it is first needed, so no build depends on it.
namespace harmonium::detail {

struct DeviceBinary {
  std::string cubin;
  std::string report;  ///< The registers, shared memory and spills of each kernel.
};

/// For an architecture such as 90, which is sm_90. Throws an `Error` if NVRTC is missing or refuses.
DeviceBinary compile_cuda(const std::string& source, int architecture);

/// The same binary, from the cache on disk if it is there. A cache that cannot be written is left alone.
std::string cached_cubin(const std::string& source, int architecture);

/// Throws an `Error` if the library or its function is missing.
void* function_in(const char* library, const char* name);

}  // namespace harmonium::detail
