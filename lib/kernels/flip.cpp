#include "kernels/flip.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/flip.cpp"
#include <hwy/foreach_target.h>

#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;

/// exp(±log_range) is a normal number, with room for one more factor of 2.
template <typename T>
constexpr T log_range = sizeof(T) == 4 ? 80 : 680;
/// Weights up to this size go through products, and larger ones through logarithms.
template <typename T>
constexpr T weight_limit = log_range<T> / 4;
/// No such weight brings a unit back from this far out, so clamping here changes nothing, and it keeps slow
/// subnormal numbers out of the loops.
template <typename T>
constexpr T input_limit = 2 * weight_limit<T>;

template <typename T>
HWY_INLINE Vector<T> load_padded(const T* row, int64_t k, int64_t size) {
  const Tag<T> tag;
  if (k + static_cast<int64_t>(hn::Lanes(tag)) <= size) return hn::LoadU(tag, row + k);
  return k < size ? hn::LoadN(tag, row + k, static_cast<size_t>(size - k)) : hn::Zero(tag);
}

/// A masked store is slow on some processors, so only the last vector of a row gets one.
template <typename T>
HWY_INLINE void store_part(Vector<T> values, T* row, int64_t k, int64_t size) {
  const Tag<T> tag;
  if (k + static_cast<int64_t>(hn::Lanes(tag)) <= size) return hn::StoreU(values, tag, row + k);
  hn::StoreN(values, tag, row + k, static_cast<size_t>(size - k));
}

/// exp(−u), within the limits.
template <typename T>
Vector<T> odds_against(Vector<T> u) {
  const Tag<T> tag;
  return hn::Exp(tag, hn::Clamp(hn::Neg(u), hn::Set(tag, -input_limit<T>), hn::Set(tag, input_limit<T>)));
}

/// Writes exp(w) and exp(−w) for `padded` entries, of which `size` are real, and returns the largest |w|.
template <typename T>
T exponentiate(const T* w, int64_t size, int64_t padded, T* up, T* down) {
  const Tag<T> tag;
  auto largest = hn::Zero(tag);
  for (int64_t k = 0; k < padded; k += static_cast<int64_t>(hn::Lanes(tag))) {
    const auto weight = load_padded(w, k, size);
    const auto power = hn::Exp(tag, weight);
    hn::StoreU(power, tag, up + k);
    hn::StoreU(hn::Div(hn::Set(tag, 1), power), tag, down + k);
    largest = hn::Max(largest, hn::IfThenElse(hn::IsNaN(weight), hn::Inf(tag), hn::Abs(weight)));
  }
  return hn::ReduceMax(tag, largest);
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

template <typename T>
void forward_in_logarithms(const FlipProblem<T>& p, int64_t d, T* sums) {
  for (int64_t b = 0; b < p.rows; ++b) {
    double sum = 0;
    for (int64_t k = 0; k < p.hidden; ++k) {
      const double u = p.u[b * p.hidden + k];
      sum += softplus(u + p.signs[b * p.visible + d] * p.W[d * p.hidden + k]) - softplus(u);
    }
    sums[b * p.visible + d] = static_cast<T>(sum);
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

/// Σ log(product · 2^exponents) over the lanes of each of four vectors, whose products lie in [1, 2).
template <typename T, typename Integers>
HWY_INLINE std::array<T, forward_block> sums_of_logarithms(const std::array<Vector<T>, forward_block>& x,
                                                           const std::array<Integers, forward_block>& n) {
  const Tag<T> tag;
  const auto logarithms = [&](Vector<T> product, Integers exponents) HWY_ATTR {
    return hn::MulAdd(hn::ConvertTo(tag, exponents), hn::Set(tag, std::numbers::ln2_v<T>),
                      hn::Log(tag, product));
  };
  std::array<T, forward_block> sums{};
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(tag) >= forward_block) {
    // Fold neighbouring lanes until the four fit in one vector, which takes one logarithm.
    const hn::RebindToSigned<Tag<T>> integers;
    const auto multiply = [&](Vector<T> a, Vector<T> b) HWY_ATTR {
      return hn::Mul(hn::ConcatEven(tag, b, a), hn::ConcatOdd(tag, b, a));
    };
    const auto add = [&](Integers a, Integers b) HWY_ATTR {
      return hn::Add(hn::ConcatEven(integers, b, a), hn::ConcatOdd(integers, b, a));
    };
    constexpr size_t lanes = hn::MaxLanes(tag);
    std::array<T, lanes> parts{};
    hn::StoreU(logarithms(multiply(multiply(x[0], x[1]), multiply(x[2], x[3])),
                          add(add(n[0], n[1]), add(n[2], n[3]))),
               tag, parts.data());
    for (size_t i = 0; i < lanes; ++i) sums[i / (lanes / forward_block)] += parts[i];
    return sums;
  }
#endif
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = hn::ReduceSum(tag, logarithms(x[i], n[i]));
  return sums;
}

/// log Πₖ (qₖ + pₖ eₖ) for four rows e of exponentials. Each lane multiplies `run` entries' worth of factors
/// between renormalisations.
template <typename T>
HWY_INLINE std::array<T, forward_block> log_products(const T* probabilities,
                                                     const std::array<const T*, forward_block>& e,
                                                     int64_t size, int64_t run) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  auto x0 = hn::Set(tag, 1), x1 = x0, x2 = x0, x3 = x0;
  auto n0 = hn::Zero(hn::RebindToSigned<Tag<T>>()), n1 = n0, n2 = n0, n3 = n0;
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
  return sums_of_logarithms<T>({x0, x1, x2, x3}, std::array{n0, n1, n2, n3});
}

/// Adds g/t to `by_u` and `by_W` for each seed, over four vectors of hidden units, where t = κ + odds·e.
/// Two vectors share each division: g/t₀ = (g/t₀t₁)·t₁.
template <typename T>
HWY_INLINE void accumulate(const FlipSeed<T>* seed, const FlipSeed<T>* end, T kappa,
                           const T* HWY_RESTRICT odds, const T* HWY_RESTRICT e, T* HWY_RESTRICT by_u,
                           T* HWY_RESTRICT by_W) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto k = hn::Set(tag, kappa);
  const auto e0 = hn::LoadU(tag, e), e1 = hn::LoadU(tag, e + lanes), e2 = hn::LoadU(tag, e + 2 * lanes),
             e3 = hn::LoadU(tag, e + 3 * lanes);
  auto w0 = hn::Zero(tag), w1 = w0, w2 = w0, w3 = w0;
  for (; seed != end; ++seed) {
    const auto g = hn::Set(tag, seed->upstream);
    const auto pair = [&](int64_t at, Vector<T> first_e, Vector<T> second_e, Vector<T>& first_w,
                          Vector<T>& second_w) HWY_ATTR {
      const auto first = hn::MulAdd(hn::LoadU(tag, odds + at), first_e, k);
      const auto second = hn::MulAdd(hn::LoadU(tag, odds + at + lanes), second_e, k);
      const auto shared = hn::Div(g, hn::Mul(first, second));
      first_w = hn::MulAdd(shared, second, first_w);
      second_w = hn::MulAdd(shared, first, second_w);
      hn::StoreU(hn::MulAdd(shared, second, hn::LoadU(tag, by_u + at)), tag, by_u + at);
      hn::StoreU(hn::MulAdd(shared, first, hn::LoadU(tag, by_u + at + lanes)), tag, by_u + at + lanes);
    };
    const int64_t row = 4 * lanes * seed->row;
    pair(row, e0, e1, w0, w1);
    pair(row + 2 * lanes, e2, e3, w2, w3);
  }
  hn::StoreU(w0, tag, by_W);
  hn::StoreU(w1, tag, by_W + lanes);
  hn::StoreU(w2, tag, by_W + 2 * lanes);
  hn::StoreU(w3, tag, by_W + 3 * lanes);
}

/// A part of the backward pass that fits the first-level cache.
struct Tile {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// The same sums for weights of any size. `by_W` holds those of the positive signs, then of the negative
/// ones.
template <typename T>
void accumulate_in_logarithms(const FlipProblem<T>& p, const Tile& tile, int64_t stride,
                              const FlipSeed<T>* seeds, T kappa, const T* w, T* by_u, T* by_W) {
  std::fill_n(by_W, 2 * stride, T{0});
  for (int64_t i = 0; i < tile.rows; ++i) {
    const bool positive = i < seeds->positives;
    const T* u = p.u + (tile.row + seeds[i].row) * p.hidden + tile.column;
    for (int64_t k = 0; k < tile.columns; ++k) {
      const double input = double{u[k]} + (positive ? w[k] : -w[k]);
      const auto term = static_cast<T>(seeds[i].upstream / (1 + std::exp(-input)) / kappa);
      by_u[seeds[i].row * stride + k] += term;
      by_W[(positive ? 0 : stride) + k] += term;
    }
  }
}

/// σ = κ/t with t = κ + κ·exp(−u)·exp(−sW), where κ centres the range of t, so that two can be multiplied.
template <typename T>
void backward_tile(const FlipProblem<T>& p, const Tile& tile, const FlipSeed<T>* seeds, T largest, T* scratch,
                   T* by_u, T* by_W) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const int64_t stride = 4 * lanes;
  const T kappa = std::exp(-(input_limit<T> + weight_limit<T>) / 2);
  const auto unscaled = [&](Vector<T> sum) HWY_ATTR {
    return hn::Mul(hn::Mul(sum, hn::Set(tag, kappa)), hn::Set(tag, largest));
  };
  T* powers = scratch;
  T* w_sums = powers + 2 * stride;
  T* odds = w_sums + 2 * stride;
  T* u_sums = odds + tile.rows * stride;
  for (int64_t b = 0; b < tile.rows; ++b) {
    const T* u = p.u + (tile.row + b) * p.hidden + tile.column;
    for (int64_t k = 0; k < stride; k += lanes) {
      hn::StoreU(hn::Mul(odds_against<T>(load_padded(u, k, tile.columns)), hn::Set(tag, kappa)), tag,
                 odds + b * stride + k);
    }
  }
  std::fill_n(u_sums, tile.rows * stride, T{0});
  for (int64_t d = 0; d < p.visible; ++d) {
    const T* w = p.W + d * p.hidden + tile.column;
    T* out = by_W + d * p.hidden + tile.column;
    for (int64_t k = 0; k <= tile.columns && d + 2 < p.visible; k += 64 / sizeof(T)) {
      hwy::Prefetch(w + p.hidden + k);
      hwy::Prefetch(out + k);
    }
    const auto* first = seeds + d * p.rows + tile.row;
    if (exponentiate(w, tile.columns, stride, powers + stride, powers) <= weight_limit<T>) {
      accumulate(first, first + first->positives, kappa, odds, powers, u_sums, w_sums);
      accumulate(first + first->positives, first + tile.rows, kappa, odds, powers + stride, u_sums,
                 w_sums + stride);
    } else {
      accumulate_in_logarithms(p, tile, stride, first, kappa, w, u_sums, w_sums);
    }
    for (int64_t k = 0; k < tile.columns; k += lanes) {
      const auto sum = unscaled(hn::Sub(hn::LoadU(tag, w_sums + k), hn::LoadU(tag, w_sums + stride + k)));
      store_part(tile.row == 0 ? sum : hn::Add(sum, load_padded(out, k, tile.columns)), out, k, tile.columns);
    }
  }
  for (int64_t b = 0; b < tile.rows; ++b) {
    for (int64_t k = 0; k < tile.columns; k += lanes) {
      store_part(unscaled(hn::LoadU(tag, u_sums + b * stride + k)),
                 by_u + (tile.row + b) * p.hidden + tile.column, k, tile.columns);
    }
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
void forward(const FlipProblem<T>& p, const T* table, int64_t begin, int64_t end, T* sums) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(Tag<T>()));
  const int64_t padded = (p.hidden + lanes - 1) / lanes * lanes;
  const auto powers = hwy::AllocateAligned<T>(static_cast<size_t>(2 * forward_block * padded));
  for (int64_t first = begin * forward_block; first < end * forward_block; first += forward_block) {
    const int64_t count = std::min(forward_block, p.visible - first);
    T largest = 0;
    for (int64_t i = 0; i < count; ++i) {
      T* up = powers.get() + 2 * i * padded;
      largest =
          std::max(largest, exponentiate(p.W + (first + i) * p.hidden, p.hidden, padded, up, up + padded));
    }
    if (largest > weight_limit<T>) {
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
      const auto logs = log_products(table + b * probability_row_size(p), e, padded, run);
      for (int64_t i = 0; i < count; ++i) sums[b * p.visible + first + i] = logs[i];
    }
  }
}

template <typename T>
void backward(const FlipProblem<T>& p, const FlipSeed<T>* seeds, T largest, int64_t begin, int64_t end,
              T* by_u, T* by_W) {
  const int64_t stride = 4 * static_cast<int64_t>(hn::Lanes(Tag<T>()));
  const auto scratch = hwy::AllocateAligned<T>(static_cast<size_t>((4 + 2 * tile_rows) * stride));
  const int64_t last = std::min(p.hidden, end * backward_block<T>);
  for (int64_t row = 0; row < p.rows; row += tile_rows) {
    for (int64_t column = begin * backward_block<T>; column < last; column += stride) {
      const Tile tile{row, std::min(tile_rows, p.rows - row), column, std::min(stride, last - column)};
      backward_tile(p, tile, seeds, largest, scratch.get(), by_u, by_W);
    }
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

template <typename T>
void flip_seeds(const FlipProblem<T>& problem, const T* upstream, T largest, int64_t begin, int64_t end,
                FlipSeed<T>* seeds) {
  // Smaller seeds are lost in rounding anyway, and could turn subnormal in the division.
  constexpr T least = sizeof(T) == 4 ? 1e-11 : 1e-60;
  for (int64_t row = 0; row < problem.rows; row += tile_rows) {
    const auto rows = std::min(tile_rows, problem.rows - row);
    for (int64_t d = begin; d < end; ++d) {
      auto* tile = seeds + d * problem.rows + row;
      int64_t positives = 0;
      for (int64_t b = 0; b < rows; ++b) {
        const int64_t at = (row + b) * problem.visible + d;
        const T value = upstream[at] / largest;
        const auto positive = static_cast<int64_t>(problem.signs[at] > 0);
        // Positive signs fill the tile from its front, and negative ones from its back.
        tile[positives + (1 - positive) * (rows - 1 - b)] = {std::abs(value) < least ? 0 : value,
                                                             static_cast<int16_t>(b), 0};
        positives += positive;
      }
      tile->positives = static_cast<int16_t>(positives);
    }
  }
}

template <typename T>
void flip_backward(const FlipProblem<T>& problem, const FlipSeed<T>* seeds, T largest, int64_t begin,
                   int64_t end, T* by_u, T* by_W) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(backward<T>)(problem, seeds, largest, begin, end, by_u, by_W);
}

template void flip_probabilities(const FlipProblem<float>&, int64_t, int64_t, float*);
template void flip_probabilities(const FlipProblem<double>&, int64_t, int64_t, double*);
template void flip_forward(const FlipProblem<float>&, const float*, int64_t, int64_t, float*);
template void flip_forward(const FlipProblem<double>&, const double*, int64_t, int64_t, double*);
template void flip_seeds(const FlipProblem<float>&, const float*, float, int64_t, int64_t, FlipSeed<float>*);
template void flip_backward(const FlipProblem<float>&, const FlipSeed<float>*, float, int64_t, int64_t,
                            float*, float*);
template void flip_seeds(const FlipProblem<double>&, const double*, double, int64_t, int64_t,
                         FlipSeed<double>*);
template void flip_backward(const FlipProblem<double>&, const FlipSeed<double>*, double, int64_t, int64_t,
                            double*, double*);

}  // namespace harmonium::kernels
#endif
