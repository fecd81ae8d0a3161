#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/flip.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/flip_forward.cpp"
#include <hwy/foreach_target.h>

#include "kernels/flip_exponentials-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// For weights of any size, by softplus(x) = max(x, 0) + log(1 + exp(−|x|)). The second parts' ratios lie
/// between ½ and 2, so a run of them takes one logarithm.
template <typename T>
void forward_in_logarithms(const FlipProblem<T>& p, int64_t d, T* sums) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag)), run = 64 * lanes;
  const auto zero = hn::Zero(tag), one = hn::Set(tag, 1);
  for (int64_t b = 0; b < p.rows; ++b) {
    const auto sign = hn::Set(tag, p.signs[b * p.visible + d]);
    auto sum = zero;
    for (int64_t first = 0; first < p.hidden; first += run) {
      auto above = one, below = one;
      for (int64_t k = first; k < std::min(first + run, p.hidden); k += lanes) {
        const auto u = load_padded(p.u + b * p.hidden, k, p.hidden);
        const auto w = hn::Mul(sign, load_padded(p.W + d * p.hidden, k, p.hidden)), moved = hn::Add(u, w);
        const auto rise = hn::Sub(hn::IfThenZeroElse(hn::Lt(moved, zero), moved), hn::Max(u, zero));
        sum = hn::Add(sum, hn::IfThenElse(hn::And(hn::Gt(u, zero), hn::Gt(moved, zero)), w, rise));
        above = hn::MulAdd(above, lesser_odds<T>(moved), above);
        below = hn::MulAdd(below, lesser_odds<T>(u), below);
      }
      sum = hn::Add(sum, hn::Log(tag, hn::Div(above, below)));
    }
    sums[b * p.visible + d] = hn::ReduceSum(tag, sum);
  }
}

/// Moves the binary exponent of each lane of `product` into `exponents`, leaving a value in [1, 2).
template <typename T, typename Integers>
HWY_INLINE void renormalise(Vector<T>& product, Integers& exponents) {
  const Tag<T> tag;
  const hn::RebindToSigned<Tag<T>> integers;
  const auto bits = hn::BitCast(integers, product);
  const auto exponent = hn::Sub(hn::ShiftRight<hwy::MantissaBits<T>()>(bits),
                                hn::Set(integers, std::numeric_limits<T>::max_exponent - 1));
  exponents = hn::Add(exponents, exponent);
  product = hn::BitCast(tag, hn::Sub(bits, hn::ShiftLeft<hwy::MantissaBits<T>()>(exponent)));
}

/// The lanes that `fold` leaves of each of a block's products.
template <typename T>
constexpr size_t lanes_per_product =
    hn::MaxLanes(Tag<T>()) >= forward_block ? hn::MaxLanes(Tag<T>()) / forward_block : hn::MaxLanes(Tag<T>());

/// Stores four vectors end to end, after combining neighbouring lanes until they fit in one, if they can.
template <typename D, typename Combine>
HWY_INLINE void fold(D tag, const std::array<hn::Vec<D>, forward_block>& x, const Combine& combine,
                     hn::TFromD<D>* out) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(tag) >= forward_block) {
    const auto halve = [&](hn::Vec<D> a, hn::Vec<D> b)
                           HWY_ATTR { return combine(hn::ConcatEven(tag, b, a), hn::ConcatOdd(tag, b, a)); };
    return hn::StoreU(halve(halve(x[0], x[1]), halve(x[2], x[3])), tag, out);
  }
#endif
  for (size_t i = 0; i < x.size(); ++i) hn::StoreU(x[i], tag, out + i * hn::Lanes(tag));
}

/// Πₖ (qₖ + pₖ eₖ) for four rows e of exponentials, in parts of the form mantissa·2^exponent. Each lane
/// multiplies `run` entries' worth of factors between renormalisations.
template <typename T>
HWY_INLINE void products(const T* probabilities, const std::array<const T*, forward_block>& e, int64_t size,
                         int64_t run, T* mantissas, hwy::MakeSigned<T>* exponents) {
  const Tag<T> tag;
  const hn::RebindToSigned<Tag<T>> integers;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  auto x0 = hn::Set(tag, 1), x1 = x0, x2 = x0, x3 = x0;
  auto n0 = hn::Zero(integers), n1 = n0, n2 = n0, n3 = n0;
  for (int64_t start = 0; start < size; start += run) {
    const int64_t stop = std::min(size, start + run);
    for (int64_t k = start; k < stop; k += lanes) {
      const auto p = hn::LoadU(tag, probabilities + 2 * k);
      const auto q = hn::LoadU(tag, probabilities + 2 * k + lanes);
      x0 = hn::Mul(x0, hn::MulAdd(p, hn::LoadU(tag, e[0] + k), q));
      x1 = hn::Mul(x1, hn::MulAdd(p, hn::LoadU(tag, e[1] + k), q));
      x2 = hn::Mul(x2, hn::MulAdd(p, hn::LoadU(tag, e[2] + k), q));
      x3 = hn::Mul(x3, hn::MulAdd(p, hn::LoadU(tag, e[3] + k), q));
    }
    renormalise<T>(x0, n0);
    renormalise<T>(x1, n1);
    renormalise<T>(x2, n2);
    renormalise<T>(x3, n3);
  }
  fold(tag, {x0, x1, x2, x3}, [](auto a, auto b) HWY_ATTR { return hn::Mul(a, b); }, mantissas);
  fold(integers, {n0, n1, n2, n3}, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); }, exponents);
}

/// Replaces each mantissa by log(mantissa·2^exponent).
template <typename T>
void take_logarithms(T* mantissas, const hwy::MakeSigned<T>* exponents, int64_t size) {
  const Tag<T> tag;
  for (int64_t k = 0; k < size; k += static_cast<int64_t>(hn::Lanes(tag))) {
    const auto exponent = hn::ConvertTo(tag, hn::LoadU(hn::RebindToSigned<Tag<T>>(), exponents + k));
    hn::StoreU(hn::MulAdd(exponent, hn::Set(tag, std::numbers::ln2_v<T>),
                          hn::Log(tag, hn::LoadU(tag, mantissas + k))),
               tag, mantissas + k);
  }
}

template <typename T>
void probabilities(const FlipProblem<T>& p, int64_t begin, int64_t end, T* table) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  for (int64_t b = begin; b < end; ++b) {
    T* row = table + b * probability_row_size(p);
    for (int64_t k = 0; k < p.hidden; k += lanes) {
      const auto odds = odds_against<T>(load_padded(p.u + b * p.hidden, k, p.hidden));
      const auto on = hn::Div(hn::Set(tag, 1), hn::Add(hn::Set(tag, 1), odds));
      hn::StoreU(on, tag, row + 2 * k);
      hn::StoreU(hn::Mul(odds, on), tag, row + 2 * k + lanes);
    }
  }
}

template <typename T>
void forward_tile(const FlipProblem<T>& p, const T* table, int64_t begin, int64_t end, T* sums) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Tag<T>()));
  const int64_t padded = (p.hidden + lanes - 1) / lanes * lanes;
  const auto powers = hwy::AllocateAligned<T>(static_cast<size_t>(2 * forward_block * padded));
  constexpr auto row_parts = static_cast<int64_t>(forward_block * lanes_per_product<T>);
  const auto parts = hwy::AllocateAligned<T>(static_cast<size_t>(p.rows * row_parts));
  const auto exponents = hwy::AllocateAligned<hwy::MakeSigned<T>>(static_cast<size_t>(p.rows * row_parts));
  for (int64_t first = begin * forward_block; first < end * forward_block; first += forward_block) {
    const int64_t count = std::min(forward_block, p.visible - first);
    T largest = 0;
    for (int64_t i = 0; i < count; ++i) {
      T* up = powers.get() + 2 * i * padded;
      largest =
          std::max(largest, exponentiate(p.W + (first + i) * p.hidden, p.hidden, padded, up, up + padded));
    }
    if (largest > weight_limit<T> || p.in_logarithms) {
      for (int64_t i = 0; i < count; ++i) forward_in_logarithms(p, first + i, sums);
      continue;
    }
    // Every factor lies within exp(±largest).
    const auto run = lanes * static_cast<int64_t>(log_range<T> / std::max(largest, T{0.125}));
    for (int64_t b = 0; b < p.rows; ++b) {
      std::array<const T*, forward_block> e{};
      for (int64_t i = 0; i < forward_block; ++i) {
        const int64_t unit = std::min(i, count - 1);
        e[i] = powers.get() + (2 * unit + (p.signs[b * p.visible + first + unit] < 0 ? 1 : 0)) * padded;
      }
      products(table + b * probability_row_size(p), e, padded, run, parts.get() + b * row_parts,
               exponents.get() + b * row_parts);
    }
    take_logarithms(parts.get(), exponents.get(), p.rows * row_parts);
    for (int64_t b = 0; b < p.rows; ++b) {
      for (int64_t i = 0; i < count; ++i) {
        const T* logs = parts.get() + b * row_parts + i * lanes_per_product<T>;
        sums[b * p.visible + first + i] = std::accumulate(logs + 1, logs + lanes_per_product<T>, *logs);
      }
    }
  }
}

/// Every block of units reads its rows of the table again, so they must fit the second-level cache.
template <typename T>
void forward(const FlipProblem<T>& p, const T* table, int64_t begin, int64_t end, T* sums) {
  for (int64_t row = 0; row < p.rows; row += tile_rows) {
    auto tile = p;
    tile.rows = std::min(tile_rows, p.rows - row);
    tile.u += row * p.hidden;
    tile.signs += row * p.visible;
    forward_tile(tile, table + row * probability_row_size(p), begin, end, sums + row * p.visible);
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void flip_probabilities(const FlipProblem<T>& problem, int64_t begin, int64_t end, T* table) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(probabilities<T>)(problem, begin, end, table);
}

template <typename T>
void flip_forward(const FlipProblem<T>& problem, const T* table, int64_t begin, int64_t end, T* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(forward<T>)(problem, table, begin, end, sums);
}

template void flip_probabilities(const FlipProblem<float>&, int64_t, int64_t, float*);
template void flip_probabilities(const FlipProblem<double>&, int64_t, int64_t, double*);
template void flip_forward(const FlipProblem<float>&, const float*, int64_t, int64_t, float*);
template void flip_forward(const FlipProblem<double>&, const double*, int64_t, int64_t, double*);

}  // namespace harmonium::kernels
#endif
