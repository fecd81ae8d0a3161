#pragma once

#include "backend/frame.hpp"
#include "ir/op.hpp"

// What runs the steps of a tape on one kind of device.
namespace harmonium::detail {

/// One launch: a fused region, or any other node by itself.
struct Step {
  /// `OpRole::pointwise` for a region. Its sums may run along the width, the height or the rows, so a region
  /// over [rows, height, width] that stores only sums is a pairwise reduction.
  OpRole role;
  std::vector<const Node*> nodes;    ///< All that it computes, operands first.
  std::vector<const Node*> inputs;   ///< What it reads from the frame.
  std::vector<const Node*> results;  ///< What it leaves there.
  const Node* domain = nullptr;      ///< A node with the shape that a region runs over.
  /// A region as instructions, whose first registers are its inputs and then its results.
  std::vector<kernels::Instruction> instructions{};
  int32_t registers = 0;
  /// If it is not empty, the step keeps its graph, in which these operands need gradients.
  std::vector<bool> tracked{};
};

using Kernel = std::function<void(Frame& frame)>;

/// This class runs each step as LibTorch's operations, on any device. A back end with kernels of its own
/// overrides what it can do better, and leaves the other steps to this one.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Kernel compile(const Step& step) const;
  /// Whether a region stores nothing but its results.
  virtual bool fuses() const { return false; }

  static const Backend& of(torch::Device device);
};

/// On Highway, with threads.
const Backend& cpu_backend();
/// On kernels that are generated for each region. Products stay with cuBLAS, and convolutions with cuDNN.
const Backend& cuda_backend();

}  // namespace harmonium::detail
