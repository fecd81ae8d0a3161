#pragma once

#include <array>
#include <cstdint>
#include <span>

// A fused region: a chain of pointwise instructions over [rows, height, width], with sums along any of those
// axes. It is interpreted a tile at a time, so that its intermediate values never leave the nearest cache.
namespace harmonium::kernels {

/// Of the operands a, b and d, and the number c.
enum class Opcode : uint8_t {
  fill,            // c
  scale,           // c·a
  shift,           // a + c
  add,             // a + c·b
  multiply,        // a·b
  multiply_add,    // d + c·a·b
  multiply_three,  // a·b·d
  power,           // a^c, where 2c is whole
  choose,          // a ≠ 0 ? b : d
  exp,
  log,
  log1p,
  tanh,
  sigmoid,
  softplus,  // a > c ? a : log(1 + exp a)
  log_sigmoid,
  silu,
  sign,
  abs,
  relu,
  sum,  // adds a to its result, which has a stride of 0 along the axes that are summed
  dot,  // the same for a·b
};

inline bool is_sum(Opcode code) { return code == Opcode::sum || code == Opcode::dot; }

/// The result and the operands are registers. The first registers are the region's arrays, and the rest are
/// temporary.
struct Instruction {
  Opcode code;
  double c = 0;
  int32_t result = 0;
  std::array<int32_t, 3> operands{};
};

/// An array over a region's rows, height and width. A stride of 0 repeats it along that axis.
template <typename T>
struct Strided {
  T* data;
  std::array<int64_t, 3> strides;
};

template <typename T>
struct Region {
  std::array<int64_t, 3> sizes;
  std::span<const Instruction> instructions;
  /// The inputs, and then the results. A result is dense, unless it is a sum.
  std::span<const Strided<T>> arrays;
  int32_t inputs;
  int32_t registers;
};

/// Runs the lines [begin, end), where line r·height + h holds the entries [r, h, :].
template <typename T>
void run_region(const Region<T>& region, int64_t begin, int64_t end);

}  // namespace harmonium::kernels
