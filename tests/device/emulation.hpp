#pragma once

#include "backend/accelerator.hpp"
#include "support/files.hpp"

namespace harmonium::test {

/// Compiles CUDA source for the host, with `host_cuda.hpp` and under AddressSanitizer, and loads it. The
/// process must have been started by `run_sanitised`.
detail::Accelerator::Launch emulated(const std::string& source, const std::vector<std::string>& kernels);

/// Runs one hidden test case of this program in a process that has AddressSanitizer.
Finished run_sanitised(const std::string& name, const std::vector<std::string>& environment = {});

}  // namespace harmonium::test
