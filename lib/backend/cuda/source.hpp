#pragma once

#include <string>
#include <vector>

#include "kernels/region.hpp"

// CUDA source for a fused region. Sizes and strides are arguments, so one source serves a model of any size.
namespace harmonium::detail {

/// Which of the rows, the height and the width.
using AxisSet = std::array<bool, 3>;

enum class StrideKind : uint8_t { zero, unit, any };

/// All that a region's source depends on.
struct RegionForm {
  bool single;   ///< float32, or else float64.
  AxisSet axes;  ///< Those that are longer than 1.
  /// Of the inputs, and then of the results.
  std::vector<std::array<StrideKind, 3>> strides;
  int32_t inputs;
  std::vector<kernels::Instruction> instructions;
};

/// One kernel. It has a *place* for each entry of its sums, and each place has a *term* for each index along
/// the summed axes. A place's terms are added in a fixed order, so there are no atomics. Sums along different
/// axes have different kernels, and each of those computes the terms that it needs.
struct RegionPass {
  std::string name;
  AxisSet summed;
  std::vector<int32_t> sums{};    ///< Registers. Block y writes their places after those of block y − 1.
  std::vector<int32_t> stores{};  ///< The other results.
  std::vector<int32_t> arrays{};  ///< Those of the region that it reads or writes, as its argument has them.
  /// A pairwise reduction. A block takes a square of places, and brings its inputs through shared memory.
  bool tiled = false;
  /// Otherwise a place's terms are shared among *lanes*, which are neighbouring threads if this is set.
  bool lanes_adjoin = false;
};

constexpr int64_t tile_side = 16;   ///< Places.
constexpr int64_t tile_depth = 32;  ///< Terms.

struct RegionSource {
  std::string text;  ///< It must follow `cuda_prelude`.
  std::vector<RegionPass> passes;
};

RegionSource print_region(const RegionForm& form);

/// The kernels' functions, and the type of their argument.
extern const char* const cuda_prelude;

}  // namespace harmonium::detail
