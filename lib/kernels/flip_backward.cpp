// With t = exp(−u) + exp(sW), a flipped unit is on with probability exp(sW)/t and off with exp(−u)/t. Both
// gradients therefore follow from sums of g/t: over the rows for W, and over the visible units for u.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/flip.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/flip_backward.cpp"
#include <hwy/foreach_target.h>

#include "kernels/flip_exponentials-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// Seeds are scaled up to this, so that neither g/t nor g/t₀t₁ leaves the range of normal numbers.
template <typename T>
T largest_seed() {
  return std::exp(T{1.25} * weight_limit<T>);
}

template <typename T>
void sort_seeds(const FlipProblem<T>& p, const T* upstream, T largest, int64_t begin, int64_t end,
                FlipSeeds<T>* tiles) {
  // Smaller seeds are lost in rounding anyway, and could turn subnormal in the division.
  constexpr T least = sizeof(T) == 4 ? 1e-11 : 1e-60;
  const T scale = largest_seed<T>();
  const auto scaled = [&](T g) {
    const T share = g / largest;
    return std::abs(share) < least ? 0 : share * scale;
  };
  for (int64_t row = 0; row < p.rows; row += tile_rows) {
    const auto rows = std::min(tile_rows, p.rows - row);
    for (int64_t pair = begin; pair < end; ++pair) {
      auto& tile = tiles[row / tile_rows * unit_pairs(p) + pair];
      const int64_t first = row * p.visible + 2 * pair;
      const int64_t second = first + (2 * pair + 1 < p.visible ? 1 : 0);
      std::array<uint8_t, tile_rows> classes{};
      uint32_t counts = 0;  // a byte for each class
      for (int64_t b = 0; b < rows; ++b) {
        classes[b] =
            (p.signs[first + b * p.visible] < 0 ? 1 : 0) + (p.signs[second + b * p.visible] < 0 ? 2 : 0);
        counts += 1U << (8 * classes[b]);
      }
      uint32_t next = counts * 0x01010100U;  // where each class starts
      for (int64_t b = 0; b < rows; ++b) {
        tile.seeds[(next >> (8 * classes[b])) & 0xFFU] = {
            {scaled(upstream[first + b * p.visible]),
             second == first ? 0 : scaled(upstream[second + b * p.visible])},
            static_cast<int32_t>(b)};
        next += 1U << (8 * classes[b]);
      }
      for (int c = 0; c < 4; ++c) tile.starts[c + 1] = (next >> (8 * c)) & 0xFFU;
      tile.starts[0] = 0;
    }
  }
}

/// Hidden units in a tile: four vectors, or two of the widest, so that it fits the first-level cache.
template <typename T>
HWY_INLINE int64_t tile_width() {
  return std::min<int64_t>(4 * hn::Lanes(Tag<T>()), 128 / sizeof(T));
}

/// g/x, leaving the divider free where one step of Newton's method takes the 14-bit reciprocal of AVX-512 to
/// a float's precision.
template <typename T>
HWY_INLINE Vector<T> second_quotient(Vector<T> g, Vector<T> x) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3 && sizeof(T) == 4) {
    const auto reciprocal = hn::ApproximateReciprocal(x), rough = hn::Mul(g, reciprocal);
    return hn::MulAdd(rough, hn::NegMulAdd(x, reciprocal, hn::Set(Tag<T>(), 1)), rough);
  }
  return hn::Div(g, x);
}

/// Adds g/t to `by_u` and to each unit's `by_W`, over two vectors of hidden units. The two share a division:
/// g/t₀ = (g/t₀t₁)·t₁.
template <typename T>
HWY_INLINE void accumulate(const FlipSeed<T>* seed, const FlipSeed<T>* end, const T* HWY_RESTRICT odds,
                           const std::array<const T*, 2>& powers, T* HWY_RESTRICT by_u,
                           const std::array<T*, 2>& by_W) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto e0 = hn::Load(tag, powers[0]), e1 = hn::Load(tag, powers[0] + lanes),
             e2 = hn::Load(tag, powers[1]), e3 = hn::Load(tag, powers[1] + lanes);
  auto w0 = hn::Load(tag, by_W[0]), w1 = hn::Load(tag, by_W[0] + lanes), w2 = hn::Load(tag, by_W[1]),
       w3 = hn::Load(tag, by_W[1] + lanes);
  for (; seed != end; ++seed) {
    const int64_t at = tile_width<T>() * seed->row;
    const auto low = hn::Load(tag, odds + at), high = hn::Load(tag, odds + at + lanes);
    const auto t0 = hn::Add(low, e0), t1 = hn::Add(high, e1), t2 = hn::Add(low, e2), t3 = hn::Add(high, e3);
    const auto first = hn::Div(hn::Set(tag, seed->upstream[0]), hn::Mul(t0, t1));
    const auto second = second_quotient<T>(hn::Set(tag, seed->upstream[1]), hn::Mul(t2, t3));
    w0 = hn::MulAdd(first, t1, w0);
    w1 = hn::MulAdd(first, t0, w1);
    w2 = hn::MulAdd(second, t3, w2);
    w3 = hn::MulAdd(second, t2, w3);
    hn::Store(hn::MulAdd(second, t3, hn::MulAdd(first, t1, hn::Load(tag, by_u + at))), tag, by_u + at);
    hn::Store(hn::MulAdd(second, t2, hn::MulAdd(first, t0, hn::Load(tag, by_u + at + lanes))), tag,
              by_u + at + lanes);
  }
  hn::Store(w0, tag, by_W[0]);
  hn::Store(w1, tag, by_W[0] + lanes);
  hn::Store(w2, tag, by_W[1]);
  hn::Store(w3, tag, by_W[1] + lanes);
}

/// Some rows by some hidden units.
template <typename T>
class Tile {
 public:
  explicit Tile(const FlipProblem<T>& problem)
      : p_(problem), scratch_(hwy::AllocateAligned<T>(static_cast<size_t>((8 + 2 * tile_rows) * width()))) {}

  static int64_t width() { return tile_width<T>(); }
  static int64_t lane_count() { return static_cast<int64_t>(hn::Lanes(Tag<T>())); }

  void run(int64_t row, int64_t column, const FlipUpstream<T>& upstream, T* by_u, T* by_W) {
    const Tag<T> tag;
    const int64_t lanes = lane_count();
    row_ = row;
    column_ = column;
    columns_ = std::min(width(), p_.hidden - column);
    const auto rows = std::min(tile_rows, p_.rows - row);
    seeds_ = upstream.seeds + row / tile_rows * unit_pairs(p_);
    const auto unscaled = [&, shrink = 1 / largest_seed<T>()](Vector<T> sum) HWY_ATTR {
      return hn::Mul(hn::Mul(sum, hn::Set(tag, shrink)), hn::Set(tag, upstream.largest));
    };
    for (int64_t b = 0; b < rows; ++b) {
      const T* u = p_.u + (row + b) * p_.hidden + column;
      for (int64_t k = 0; k < width(); k += lanes)
        hn::Store(odds_against<T>(load_padded(u, k, columns_)), tag, odds(b) + k);
    }
    std::fill_n(u_sums(0), rows * width(), T{0});
    for (int64_t d = 0; d < p_.visible; d += 2) {
      add_pair(d, seeds_[d / 2], by_W);
      for (int64_t unit = 0; unit < 2 && d + unit < p_.visible; ++unit) {
        T* out = by_W + (d + unit) * p_.hidden + column;
        for (int64_t k = 0; k < columns_; k += lanes) {
          const auto part = [&](int64_t negative) HWY_ATTR {
            return hn::Mul(hn::Load(tag, powers(unit, negative) + k),
                           hn::Load(tag, w_sums(unit, negative) + k));
          };
          const auto sum = unscaled(hn::Sub(part(0), part(1)));
          store_part(row == 0 ? sum : hn::Add(sum, load_padded(out, k, columns_)), out, k, columns_);
        }
      }
    }
    for (int64_t b = 0; b < rows; ++b) {
      for (int64_t k = 0; k < columns_; k += lanes) {
        const auto u = load_padded(p_.u + (row + b) * p_.hidden + column, k, columns_);
        const auto against = hn::Load(tag, odds(b) + k);
        const auto gradient = hn::MulSub(hn::Div(against, hn::Add(against, hn::Set(tag, 1))),
                                         hn::Set(tag, upstream.row_sums[row + b]),
                                         unscaled(hn::Mul(against, hn::Load(tag, u_sums(b) + k))));
        hn::Store(gradient, tag, u_sums(b) + k);
        store_part(hn::IfThenElse(hn::IsNaN(u), u, gradient), by_u + (row + b) * p_.hidden + column, k,
                   columns_);
      }
    }
  }

  /// by_W += x′by_u, after `run`. The rows in which a unit's x is high are two of its pair's classes.
  void add_projection(T low, T* by_W) const {
    const Tag<T> tag;
    const int64_t lanes = lane_count();
    using Two = std::array<Vector<T>, 2>;
    for (int64_t k = 0; k < columns_; k += 2 * lanes) {
      const auto add_classes = [&](Two sums, const FlipSeeds<T>& tile, int first, int last) HWY_ATTR {
        for (int i = tile.starts[first]; i < tile.starts[last + 1]; ++i) {
          const T* gradient = u_sums(tile.seeds[i].row) + k;
          sums = {hn::Add(sums[0], hn::Load(tag, gradient)),
                  hn::Add(sums[1], hn::Load(tag, gradient + lanes))};
        }
        return sums;
      };
      auto all_low = add_classes({hn::Zero(tag), hn::Zero(tag)}, seeds_[0], 0, 3);
      for (auto& sum : all_low) sum = hn::Mul(sum, hn::Set(tag, low));
      for (int64_t d = 0; d < p_.visible; d += 2) {
        const auto both_high = add_classes(all_low, seeds_[d / 2], 3, 3);
        for (int unit = 0; unit < 2 && d + unit < p_.visible; ++unit) {
          const auto sums = add_classes(both_high, seeds_[d / 2], 1 + unit, 1 + unit);
          T* out = by_W + (d + unit) * p_.hidden + column_;
          for (int64_t half = 0, at = k; half < 2 && at < columns_; ++half, at += lanes)
            store_part(hn::Add(sums[half], load_padded(out, at, columns_)), out, at, columns_);
        }
      }
    }
  }

 private:
  T* powers(int64_t unit, int64_t negative) const { return scratch_.get() + (2 * unit + negative) * width(); }
  T* w_sums(int64_t unit, int64_t negative) const { return powers(unit, negative) + 4 * width(); }
  T* odds(int64_t b) const { return scratch_.get() + (8 + b) * width(); }
  T* u_sums(int64_t b) const { return odds(tile_rows + b); }
  const T* weights(int64_t d) const { return p_.W + std::min(d, p_.visible - 1) * p_.hidden + column_; }

  HWY_INLINE void add_pair(int64_t d, const FlipSeeds<T>& tile, const T* by_W) const {
    T largest = 0;
    for (int64_t unit = 0; unit < 2; ++unit) {
      for (int64_t k = 0; k <= columns_; k += 64 / sizeof(T)) {
        hwy::Prefetch(weights(d + unit + 2) + k);
        hwy::Prefetch(by_W + (weights(d + unit) - p_.W) + k);
      }
      largest = std::max(
          largest, exponentiate(weights(d + unit), columns_, width(), powers(unit, 0), powers(unit, 1)));
    }
    for (int64_t k = 0; k < 4 * width(); k += lane_count())
      hn::Store(hn::Zero(Tag<T>()), Tag<T>(), w_sums(0, 0) + k);
    if (largest > weight_limit<T> || p_.in_logarithms) return add_pair_in_logarithms(d, tile);
    for (int c = 0; c < 4; ++c) {
      for (int64_t k = 0; k < width(); k += 2 * lane_count()) {
        accumulate<T>(tile.seeds.data() + tile.starts[c], tile.seeds.data() + tile.starts[c + 1], odds(0) + k,
                      {powers(0, c % 2) + k, powers(1, c / 2) + k}, u_sums(0) + k,
                      {w_sums(0, c % 2) + k, w_sums(1, c / 2) + k});
      }
    }
  }

  /// The same for weights of any size, with 1 in place of each power.
  HWY_NOINLINE void add_pair_in_logarithms(int64_t d, const FlipSeeds<T>& tile) const {
    std::fill_n(powers(0, 0), 4 * width(), T{1});
    for (int c = 0; c < 4; ++c) {
      for (int i = tile.starts[c]; i < tile.starts[c + 1]; ++i) {
        const auto& [upstream, b] = tile.seeds[i];
        const T* u = p_.u + (row_ + b) * p_.hidden + column_;
        for (int unit = 0; unit < 2; ++unit) {
          const int negative = (c >> unit) & 1;
          const Tag<T> tag;
          const auto one = hn::Set(tag, 1), sign = hn::Set(tag, static_cast<T>(1 - 2 * negative));
          for (int64_t k = 0; k < columns_; k += lane_count()) {
            const auto input =
                hn::MulAdd(sign, load_padded(weights(d + unit), k, columns_), load_padded(u, k, columns_));
            const auto lesser = lesser_odds<T>(input),
                       share = hn::Div(hn::Set(tag, upstream[unit]), hn::Add(one, lesser));
            const auto negative_input = hn::Lt(input, hn::Zero(tag));
            T *by_w = w_sums(unit, negative) + k, *by_u = u_sums(b) + k;
            hn::Store(hn::MulAdd(share, hn::IfThenElse(negative_input, lesser, one), hn::Load(tag, by_w)),
                      tag, by_w);
            const auto off = hn::Div(hn::IfThenElse(negative_input, one, lesser), hn::Load(tag, odds(b) + k));
            hn::Store(hn::MulAdd(share, off, hn::Load(tag, by_u)), tag, by_u);
          }
        }
      }
    }
  }

  const FlipProblem<T>& p_;
  hwy::AlignedFreeUniquePtr<T[]> scratch_;
  const FlipSeeds<T>* seeds_ = nullptr;
  int64_t row_ = 0;
  int64_t column_ = 0;
  int64_t columns_ = 0;
};

template <typename T>
void backward(const FlipProblem<T>& p, const FlipUpstream<T>& upstream, std::optional<T> low, int64_t begin,
              int64_t end, T* by_u, T* by_W) {
  Tile<T> tile(p);
  const int64_t last = std::min(p.hidden, end * backward_block<T>);
  for (int64_t row = 0; row < p.rows; row += tile_rows) {
    for (int64_t column = begin * backward_block<T>; column < last; column += Tile<T>::width()) {
      tile.run(row, column, upstream, by_u, by_W);
      if (low) tile.add_projection(*low, by_W);
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void flip_seeds(const FlipProblem<T>& problem, const T* upstream, T largest, int64_t begin, int64_t end,
                FlipSeeds<T>* seeds) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(sort_seeds<T>)(problem, upstream, largest, begin, end, seeds);
}

template <typename T>
void flip_backward(const FlipProblem<T>& problem, const FlipUpstream<T>& upstream, std::optional<T> low,
                   int64_t begin, int64_t end, T* by_u, T* by_W) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(backward<T>)(problem, upstream, low, begin, end, by_u, by_W);
}

template void flip_seeds(const FlipProblem<float>&, const float*, float, int64_t, int64_t, FlipSeeds<float>*);
template void flip_backward(const FlipProblem<float>&, const FlipUpstream<float>&, std::optional<float>,
                            int64_t, int64_t, float*, float*);
template void flip_seeds(const FlipProblem<double>&, const double*, double, int64_t, int64_t,
                         FlipSeeds<double>*);
template void flip_backward(const FlipProblem<double>&, const FlipUpstream<double>&, std::optional<double>,
                            int64_t, int64_t, double*, double*);

}  // namespace harmonium::kernels
#endif
