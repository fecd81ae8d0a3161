#include "fma_peak.hpp"

#include <array>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

double multiply_adds() {
  constexpr int rounds = 400'000;
  const Tag<float> tag;
  volatile float opaque = 0.5F;  // keeps the compiler from merging or dropping the chains
  const auto half = hn::Set(tag, opaque);
  std::array<Vector<float>, 12> chains{};
  for (auto& x : chains) x = hn::Set(tag, opaque);
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (auto& x : chains) x = hn::MulAdd(x, half, half);
  }
  for (const auto& x : chains) opaque = opaque + hn::ReduceSum(tag, x);
  return static_cast<double>(rounds * chains.size() * hn::Lanes(tag));
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {
HWY_EXPORT(multiply_adds);
}

double harmonium::benchmark::run_multiply_adds() {
  using namespace kernels;
  return HWY_DYNAMIC_DISPATCH(multiply_adds)();
}
#endif
