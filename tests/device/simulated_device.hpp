#pragma once

#include "backend/accelerator.hpp"
#include "harmonium/core.hpp"
#include "harmonium/data.hpp"

namespace harmonium::test {

/// The first GPU, or where there is none, a simulated one. That computes on the CPU, but like a GPU it
/// refuses host tensors and host generators among its operands.
torch::Device test_device();

/// What the simulated device has been asked to do, and how it behaves.
struct Simulation {
  int64_t waits = 0;       ///< To read values back, or to send them there.
  int64_t operations = 0;  ///< Queued one by one, which those in a graph are not.
  int64_t kernels = 0;     ///< Those among them that are ours.
  int64_t replays = 0;
  int64_t allocations = 0;
  int64_t largest_allocation = 0;  ///< In bytes.

  int64_t allocations_left = -1;  ///< Until it runs out of memory; negative for never.
  int64_t free_bytes = int64_t{1} << 30;
  bool refuses_capture = false;
  /// In the place of NVRTC and the driver. Without it, regions fall back on LibTorch's operations.
  std::function<detail::Accelerator::Launch(const std::string& source,
                                            const std::vector<std::string>& kernels)>
      load;
};
Simulation& simulation();

/// While it lives, the library's warnings are kept here.
struct Warnings {
  Warnings();
  Warnings(const Warnings&) = delete;
  Warnings& operator=(const Warnings&) = delete;
  ~Warnings();

  static inline std::string text;
};

std::shared_ptr<Model> on_device(const std::string& name);
Dataset rows_for(const Model& model, int64_t rows);

}  // namespace harmonium::test
