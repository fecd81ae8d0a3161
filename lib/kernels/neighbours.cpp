#include "kernels/neighbours.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/neighbours.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

void compare_rows(const uint8_t* rows, int64_t width, int64_t most_differences, int64_t begin, int64_t end,
                  int32_t* counts) {
  const Tag<uint8_t> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  // The few rows of the range stay in the cache while all earlier ones stream past.
  for (int64_t j = 0; j < end; ++j) {
    for (int64_t i = j < begin ? begin : j + 1; i < end; ++i) {
      int64_t differences = 0;
      for (int64_t k = 0; k < width && differences <= most_differences; k += lanes) {
        differences += static_cast<int64_t>(hn::CountTrue(
            tag, hn::Ne(hn::LoadU(tag, rows + i * width + k), hn::LoadU(tag, rows + j * width + k))));
      }
      if (differences > most_differences) continue;
      ++counts[i];
      ++counts[j];
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

void count_neighbours(const uint8_t* rows, int64_t width, int64_t most_differences, int64_t begin,
                      int64_t end, int32_t* counts) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(compare_rows)(rows, width, most_differences, begin, end, counts);
}

}  // namespace harmonium::kernels
#endif
