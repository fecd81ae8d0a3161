#include "backend/cuda/launch.hpp"

#include <ATen/record_function.h>

#include <bit>

#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

int64_t rounded_up(int64_t count, int64_t each) { return (count + each - 1) / each; }
int64_t power_of_two_from(int64_t x) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(x))); }

/// How a pass is divided among blocks and threads.
struct Division {
  Division(const RegionPass& pass, const Sizes& sizes) {
    int64_t squares = 1;
    for (size_t axis = 0; axis < 3; ++axis) {
      (pass.summed[axis] ? terms : places) *= sizes[axis];
      if (!pass.summed[axis]) squares *= rounded_up(sizes[axis], tile_side);
    }
    // The threads of a warp should read one run of memory, and a lane should have several terms.
    constexpr int64_t warp = 32, terms_for_a_lane = 8;
    const auto most_lanes =
        pass.lanes_adjoin ? std::clamp(power_of_two_from(terms / terms_for_a_lane), warp, threads_in_a_block)
                          : threads_in_a_block / std::min(warp, power_of_two_from(places));
    lanes = pass.tiled ? 1 : std::min(most_lanes, power_of_two_from(terms));
    blocks = pass.tiled ? squares : rounded_up(places, threads_in_a_block / lanes);

    // Where the places alone would leave a GPU idle, several blocks share each one's terms.
    constexpr int64_t enough_blocks = 512;
    const auto stride = pass.tiled ? tile_depth : lanes, strides = rounded_up(terms, stride);
    const auto least_strides =
        rounded_up(threshold(Threshold::least_parallel_work), pass.tiled ? 1 << 13 : 1 << 11);
    span = stride * std::max(least_strides, rounded_up(strides, rounded_up(enough_blocks, blocks)));
    parts = rounded_up(terms, span);
  }

  int64_t places = 1, terms = 1, lanes, blocks, span, parts;
};

}  // namespace

RegionForm form_of(const std::vector<kernels::Instruction>& instructions, size_t inputs, const Sizes& sizes,
                   const std::vector<Tensor>& arrays) {
  RegionForm form{arrays.front().scalar_type() == torch::kFloat,
                  {sizes[0] > 1, sizes[1] > 1, sizes[2] > 1},
                  {},
                  static_cast<int32_t>(inputs),
                  instructions};
  for (const auto& array : arrays) {
    auto& kinds = form.strides.emplace_back();
    for (int64_t axis = 0; axis < 3; ++axis) {
      kinds[axis] = array.size(axis) == 1     ? StrideKind::zero
                    : array.stride(axis) == 1 ? StrideKind::unit
                                              : StrideKind::any;
    }
  }
  return form;
}

bool fits_kernels(const std::vector<RegionPass>& passes, const Sizes& sizes) {
  return std::ranges::all_of(passes, [&](const RegionPass& pass) {
    const Division division(pass, sizes);
    return std::max(division.places, division.terms) < 1 << 30;
  });
}

void launch_region(const std::vector<RegionPass>& passes, const Accelerator::Launch& launch,
                   const Sizes& sizes, const std::vector<Tensor>& arrays) {
  for (size_t kernel = 0; const auto& pass : passes) {
    const auto [places, terms, lanes, blocks, span, parts] = Division(pass, sizes);
    auto targets = arrays;
    for (const auto sum : pass.sums) {
      if (parts > 1) targets[sum] = arrays[sum].new_empty({parts, 1, places});
    }
    // As `Arguments` in the prelude, whose first eight members have 32 bits.
    std::vector<int64_t> words{sizes[0] | sizes[1] << 32, sizes[2] | places << 32, terms | span << 32, lanes};
    for (const auto number : pass.arrays) {
      const auto& array = targets[number];
      words.push_back(std::bit_cast<int64_t>(array.data_ptr()));
      words.insert(words.end(), array.strides().begin(), array.strides().end());
    }
    {
      // A profiler shows this, and the trace of a step knows the kernel by it.
      RECORD_FUNCTION(pass.name, std::vector<c10::IValue>());
      launch(kernel++, {static_cast<uint32_t>(blocks), static_cast<uint32_t>(parts)}, words);
    }
    for (const auto sum : pass.sums) {
      if (auto total = parts > 1 ? arrays[sum].view({1, places}) : Tensor(); total.defined())
        at::sum_out(total, targets[sum], 0);
    }
  }
}

}  // namespace harmonium::detail
