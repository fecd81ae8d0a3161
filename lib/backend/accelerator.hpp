#pragma once

#include <functional>
#include <span>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// What the library needs of a GPU beyond LibTorch's operations. A build with CUDA provides one, and the
/// tests provide a simulated one.
class Accelerator {
 public:
  /// Blocks along x and y. Each has `threads_in_a_block`.
  using Grid = std::array<uint32_t, 2>;
  /// Queues the kernel of that number. The words are its one argument.
  using Launch = std::function<void(size_t kernel, Grid grid, std::span<const int64_t> words)>;
  using Work = std::function<void()>;

  virtual ~Accelerator() = default;

  /// The named kernels of this CUDA source. Throws an `Error` if it cannot be compiled or loaded.
  virtual Launch load(const std::string& source, const std::vector<std::string>& kernels,
                      torch::Device device) const = 0;
  /// Records what `work` queues, without running it. The result queues the same again as one graph, with
  /// fresh draws from the device's default generator and from `generator`, if that is defined.
  virtual Work capture(const Work& work, const Generator& generator, torch::Device device) const = 0;
  /// Runs `work`, and says whether the host had to wait for the device.
  virtual bool waits_during(const Work& work) const = 0;
  virtual int64_t free_bytes(torch::Device device) const = 0;

  /// Null for the CPU, and for a device that has none.
  static const Accelerator* of(torch::Device device) { return slot(device.type()); }
  static bool provide(c10::DeviceType type, const Accelerator* accelerator) {
    return (slot(type) = accelerator) != nullptr;
  }

 private:
  static const Accelerator*& slot(c10::DeviceType type);
};

constexpr int64_t threads_in_a_block = 256;

}  // namespace harmonium::detail
