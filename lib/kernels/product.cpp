#include "kernels/product.hpp"

#include <algorithm>
#include <array>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>

#include "kernels/transpose-inl.hpp"
#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t block_rows = 6;
constexpr int64_t most_vectors = HWY_MAX_BYTES >= 64 || HWY_ARCH_ARM_A64 ? 4 : 2;  // by the registers
template <typename T>
constexpr auto panel_columns = most_vectors * static_cast<int64_t>(hn::MaxLanes(Tag<T>()));
constexpr int64_t panel_depth = HWY_MAX_BYTES >= 64 ? 160 : 256;

/// Some rows and columns of b, copied side by side so that they stay in the nearest cache.
template <typename T>
struct Panel {
  const T* entries;
  int64_t first_inner, depth, first_column, columns;
};

/// Adds a panel's part to the rows [begin, end) of the result, six rows by `vectors` vectors at a time.
template <typename T, int64_t vectors>
void multiply_panel(const Product<T>& product, const Panel<T>& given, int64_t begin, int64_t end) {
  // Copies, which the compiler knows that no store of a vector can change.
  const auto p = product;
  const auto panel = given;
  const auto columns = p.columns;
  const Tag<T> tag;
  constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t row = begin; row < end; row += block_rows) {
    std::array<std::array<Vector<T>, vectors>, block_rows> sums;
    std::array<const T*, block_rows> a{};
#pragma GCC unroll 6
    for (int64_t i = 0; i < block_rows; ++i) {
      a[i] = p.a + std::min(row + i, end - 1) * p.a_row + panel.first_inner * p.a_column;
      sums[i].fill(hn::Zero(tag));
    }
#pragma GCC unroll 2
    for (int64_t k = 0, at = 0; k < panel.depth; ++k, at += p.a_column) {
      std::array<Vector<T>, vectors> b;
      for (int64_t j = 0; j < vectors; ++j)
        b[j] = hn::Load(tag, panel.entries + k * panel_columns<T> + j * lanes);
#pragma GCC unroll 6
      for (int64_t i = 0; i < block_rows; ++i) {
        const auto factor = hn::Set(tag, a[i][at]);
        for (int64_t j = 0; j < vectors; ++j) sums[i][j] = hn::MulAdd(factor, b[j], sums[i][j]);
      }
    }
    // A whole block needs no test for each vector.
    const bool whole = row + block_rows <= end && panel.columns == vectors * lanes && panel.first_inner == 0;
    T* out = p.out + row * columns + panel.first_column;
    if (whole) {
#pragma GCC unroll 24
      for (int64_t k = 0; k < block_rows * vectors; ++k)
        hn::StoreU(sums[k / vectors][k % vectors], tag, out + k / vectors * columns + k % vectors * lanes);
      continue;
    }
#pragma GCC unroll 6
    for (int64_t i = 0; i < block_rows; ++i, out += columns) {
      if (row + i >= end) break;
#pragma GCC unroll 4
      for (int64_t j = 0; j < vectors; ++j) {
        const auto before =
            panel.first_inner > 0 ? load_padded(out, j * lanes, panel.columns) : hn::Zero(tag);
        store_part(hn::Add(before, sums[i][j]), out, j * lanes, panel.columns);
      }
    }
  }
}

template <typename T>
void pack(const Product<T>& p, const Panel<T>& panel, T* to) {
  const Tag<T> tag;
  constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(tag)), stride = panel_columns<T>;
  const T* from = p.b + panel.first_inner * p.b_row + panel.first_column * p.b_column;
  const auto [depth, columns, step] = std::tuple(panel.depth, panel.columns, p.b_row);
  if (p.b_column == 1) {
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < stride; j += lanes)
        hn::Store(load_padded(from + k * step, j, columns), tag, to + k * stride + j);
      hwy::Prefetch(from + k * step + 2 * stride);
    }
    return;
  }
  if (columns < stride) std::fill_n(to, depth * stride, T{0});
  if (step == 1) return transpose(from, p.b_column, columns, depth, to, stride);
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < columns; ++j) to[k * stride + j] = from[k * step + j * p.b_column];
  }
}

template <typename T>
void multiply_blocks(const Product<T>& p, int64_t begin, int64_t end) {
  constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Tag<T>()));
  constexpr std::array kernels{multiply_panel<T, 1>, multiply_panel<T, 2>,
                               multiply_panel<T, most_vectors / 2 + 1>, multiply_panel<T, most_vectors>};
  // NOLINTNEXTLINE(*-member-init): `pack` fills it.
  alignas(64) std::array<T, panel_depth * panel_columns<T>> packed;
  const auto across = (p.columns + product_columns<T> - 1) / product_columns<T>;
  const auto pieces = (p.inner + panel_depth - 1) / panel_depth, depth = (p.inner + pieces - 1) / pieces;
  const auto down = blocks_of_rows(p.rows) * block_rows,
             product_rows = (p.rows + down - 1) / down * block_rows;
  for (int64_t task = begin; task < end; ++task) {
    const auto row = task / across * product_rows, first = task % across * product_columns<T>;
    const auto last = std::min(first + product_columns<T>, p.columns);
    for (int64_t inner = 0; inner < p.inner; inner += depth) {
      for (auto column = first; column < last; column += panel_columns<T>) {
        const Panel<T> panel{packed.data(), inner, std::min(depth, p.inner - inner), column,
                             std::min(panel_columns<T>, last - column)};
        pack(p, panel, packed.data());
        kernels[(panel.columns - 1) / lanes](p, panel, row, std::min(row + product_rows, p.rows));
      }
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void multiply(const Product<T>& product, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(multiply_blocks<T>)(product, begin, end);
}

template void multiply(const Product<float>&, int64_t, int64_t);
template void multiply(const Product<double>&, int64_t, int64_t);

}  // namespace harmonium::kernels
#endif
