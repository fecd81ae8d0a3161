#include "kernels/row_products.hpp"

#include <algorithm>
#include <array>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/row_products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
using WideRows = std::array<const T*, most_wide_factors>;

template <typename T, size_t Count>
void multiply_row(const WideRows<T>& rows, T scale, int64_t width, T* out, bool wide, bool add) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  const auto product = [&](int64_t k) HWY_ATTR {
    auto entries = Count == 0 ? hn::Set(tag, 1) : load_padded(rows[0], k, width);
    for (size_t i = 1; i < Count; ++i) entries = hn::Mul(entries, load_padded(rows[i], k, width));
    return entries;
  };
  if (wide) {
    for (int64_t k = 0; k < width; k += lanes) {
      const auto before = add ? load_padded(out, k, width) : hn::Zero(tag);
      store_part(hn::MulAdd(product(k), hn::Set(tag, scale), before), out, k, width);
    }
    return;
  }
  // Summing in stretches keeps the rounding of a long row small.
  constexpr int64_t stretch = 1024;
  double sum = Count == 0 ? 1 : 0;
  for (int64_t start = 0; Count > 0 && start < width; start += stretch) {
    auto sums = hn::Zero(tag);
    for (int64_t k = start; k < std::min(width, start + stretch); k += lanes)
      sums = hn::Add(sums, product(k));
    sum += hn::ReduceSum(tag, sums);
  }
  *out = static_cast<T>((add ? *out : 0) + scale * sum);
}

template <typename T>
void multiply(const RowProduct<T>& p, int64_t begin, int64_t end, const Broadcast<T>& out, bool add) {
  constexpr std::array by_count{multiply_row<T, 0>, multiply_row<T, 1>, multiply_row<T, 2>,
                                multiply_row<T, 3>, multiply_row<T, 4>};
  for (int64_t b = begin; b < end; ++b) {
    WideRows<T> rows{};
    size_t count = 0;
    T scale = p.scale;
    for (const auto& [data, row_stride, wide] : p.factors) {
      if (wide)
        rows.at(count++) = data + b * row_stride;
      else
        scale *= data[b * row_stride];
    }
    by_count[count](rows, scale, p.width, out.data + b * out.row_stride, out.wide,
                    add || (b > begin && out.row_stride == 0));
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void multiply_rows(const RowProduct<T>& product, int64_t begin, int64_t end, const Broadcast<T>& out,
                   bool add) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(multiply<T>)(product, begin, end, out, add);
}

template void multiply_rows(const RowProduct<float>&, int64_t, int64_t, const Broadcast<float>&, bool);
template void multiply_rows(const RowProduct<double>&, int64_t, int64_t, const Broadcast<double>&, bool);

}  // namespace harmonium::kernels
#endif
