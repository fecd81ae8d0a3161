#include "kernels/pairwise_sweep.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pairwise_sweep.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
void redraw_two_state(const PairwiseSweep<T>& s, int64_t chain, int64_t unit) {
  const int64_t at = chain * s.units + unit;
  const T* HWY_RESTRICT row = s.couplings + unit * s.units;
  const T step = 1 + s.low - 2 * s.v[at];
  const T cost = step * (s.beta[chain] * (s.gradient[at] + step * row[unit] / 2) -
                         (s.field != nullptr ? s.field[at] : 0));
  if (!(s.uniform[at] < 1 / (1 + std::exp(cost)))) return;
  s.v[at] += step;
  T* HWY_RESTRICT gradient = s.gradient + chain * s.units;
  for (int64_t k = 0; k < s.units; ++k) gradient[k] += step * row[k];
}

/// `odds` is room for a number for each state.
template <typename T>
void redraw_one_hot(const PairwiseSweep<T>& s, int64_t chain, int64_t unit, T* odds) {
  const int64_t width = s.units * s.states, first = unit * s.states, at = chain * width + first;
  const int64_t present = std::max_element(s.v + at, s.v + at + s.states) - (s.v + at);
  const T* HWY_RESTRICT left = s.couplings + (first + present) * width;
  for (int64_t q = 0; q < s.states; ++q) {
    const T own = s.couplings[(first + q) * (width + 1)] / 2 - left[first + q];
    odds[q] = (s.field != nullptr ? s.field[at + q] : 0) - s.beta[chain] * (s.gradient[at + q] + own);
  }
  const Tag<T> tag;
  const auto highest = hn::Set(tag, *std::max_element(odds, odds + s.states));
  for (int64_t q = 0; q < s.states; q += static_cast<int64_t>(hn::Lanes(tag)))
    store_part(hn::Exp(tag, hn::Sub(load_padded(odds, q, s.states), highest)), odds, q, s.states);
  std::partial_sum(odds, odds + s.states, odds);
  const T level = (1 - s.uniform[chain * s.units + unit]) * odds[s.states - 1];
  const int64_t drawn = std::count_if(odds, odds + s.states - 1, [&](T reached) { return reached < level; });
  if (drawn == present) return;
  std::swap(s.v[at + present], s.v[at + drawn]);
  const T* HWY_RESTRICT entered = s.couplings + (first + drawn) * width;
  T* HWY_RESTRICT gradient = s.gradient + chain * width;
  for (int64_t k = 0; k < width; ++k) gradient[k] += entered[k] - left[k];
}

/// All chains visit a unit in turn, while its rows of the couplings are in the cache.
template <typename T>
void sweep_chains(const PairwiseSweep<T>& s, int64_t begin, int64_t end) {
  std::vector<T> odds(s.states);
  for (int64_t unit = 0; unit < s.units; ++unit) {
    for (int64_t chain = begin; chain < end; ++chain) {
      if (s.held != nullptr && s.held[(chain * s.units + unit) * s.states]) continue;
      s.states == 1 ? redraw_two_state(s, chain, unit) : redraw_one_hot(s, chain, unit, odds.data());
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void pairwise_sweep(const PairwiseSweep<T>& sweep, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(sweep_chains<T>)(sweep, begin, end);
}

template void pairwise_sweep(const PairwiseSweep<float>&, int64_t, int64_t);
template void pairwise_sweep(const PairwiseSweep<double>&, int64_t, int64_t);

}  // namespace harmonium::kernels
#endif
