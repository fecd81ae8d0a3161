#include "kernels/thin_convolution.hpp"

#include <algorithm>
#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/thin_convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// The loops take 64 bytes of a row at a time, in one vector or several.
template <typename T>
constexpr int64_t thin_block = 64 / sizeof(T);

template <typename T>
int64_t padded_size(int64_t size) {
  return (size + thin_block<T> - 1) / thin_block<T> * thin_block<T>;
}

template <typename T>
class Block {
 public:
  static constexpr size_t lanes = hn::MaxLanes(Tag<T>()), count = thin_block<T> / lanes;

  HWY_INLINE Block() {
    for (auto& part : parts_) part = hn::Zero(Tag<T>());
  }
  HWY_INLINE Block(const T* row, int64_t first, int64_t size) {
    for (size_t i = 0; i < count; ++i)
      parts_[i] = load_padded(row, first + static_cast<int64_t>(i * lanes), size);
  }
  /// this += factor·values
  HWY_INLINE void add(T factor, const T* values) {
    const Tag<T> tag;
    for (size_t i = 0; i < count; ++i)
      parts_[i] = hn::MulAdd(hn::Set(tag, factor), hn::LoadU(tag, values + i * lanes), parts_[i]);
  }
  /// totals += factor·this
  HWY_INLINE void add_to(T factor, T* totals) const {
    const Tag<T> tag;
    for (size_t i = 0; i < count; ++i)
      hn::StoreU(hn::MulAdd(hn::Set(tag, factor), parts_[i], hn::LoadU(tag, totals + i * lanes)), tag,
                 totals + i * lanes);
  }
  HWY_INLINE void store(T* row, int64_t first, int64_t size) const {
    for (size_t i = 0; i < count && first + static_cast<int64_t>(i * lanes) < size; ++i)
      store_part(parts_[i], row, first + static_cast<int64_t>(i * lanes), size);
  }

 private:
  Vector<T> parts_[count];
};

template <typename T>
void responses(const ThinShape& s, const T* x, const T* W, int64_t begin, int64_t end, T* y) {
  const auto stride = padded_size<T>(s.filters);
  std::vector<T> picture(s.columns + 1), by_tap(s.taps * stride);
  for (int64_t i = 0; i < s.filters * s.taps; ++i) by_tap[i % s.taps * stride + i / s.taps] = W[i];
  for (int64_t n = begin; n < end; ++n) {
    std::copy_n(x + n * s.columns, s.columns, picture.begin());
    for (int64_t p = 0; p < s.places; ++p) {
      for (int64_t k = 0; k < s.filters; k += thin_block<T>) {
        Block<T> total;
        for (int64_t t = 0; t < s.taps; ++t)
          total.add(picture[s.sources[p * s.taps + t]], &by_tap[t * stride + k]);
        total.store(y + (n * s.places + p) * s.filters, k, s.filters);
      }
    }
  }
}

template <typename T>
void pictures(const ThinShape& s, const T* W, const T* y, int64_t begin, int64_t end, T* x) {
  // The sums of several places are made before any is spread, so that their chains of additions overlap.
  constexpr int64_t run = 16;
  const auto stride = padded_size<T>(s.taps);
  std::vector<T> picture(s.columns + 1), by_filter(s.filters * stride), sums(run * stride);
  for (int64_t k = 0; k < s.filters; ++k) std::copy_n(W + k * s.taps, s.taps, &by_filter[k * stride]);
  for (int64_t n = begin; n < end; ++n) {
    std::ranges::fill(picture, T{0});
    for (int64_t first = 0; first < s.places; first += run) {
      const auto count = std::min(run, s.places - first);
      for (int64_t p = 0; p < count; ++p) {
        const T* response = y + (n * s.places + first + p) * s.filters;
        for (int64_t t = 0; t < s.taps; t += thin_block<T>) {
          Block<T> total;
          for (int64_t k = 0; k < s.filters; ++k) total.add(response[k], &by_filter[k * stride + t]);
          total.store(&sums[p * stride], t, stride);
        }
      }
      for (int64_t t = 0; t < s.taps; ++t) {
        for (int64_t p = 0; p < count; ++p)
          picture[s.sources[(first + p) * s.taps + t]] += sums[p * stride + t];
      }
    }
    std::copy_n(picture.begin(), s.columns, x + n * s.columns);
  }
}

template <typename T>
void weights(const ThinShape& s, const T* x, const T* y, int64_t begin, int64_t end, T* W) {
  const auto stride = padded_size<T>(s.filters);
  std::vector<T> picture(s.columns + 1), by_tap(s.taps * stride);
  for (int64_t n = begin; n < end; ++n) {
    std::copy_n(x + n * s.columns, s.columns, picture.begin());
    std::ranges::fill(by_tap, T{0});
    const T* HWY_RESTRICT pixels = picture.data();
    T* HWY_RESTRICT totals = by_tap.data();
    for (int64_t p = 0; p < s.places; ++p) {
      const int32_t* sources = s.sources + p * s.taps;
      for (int64_t k = 0; k < s.filters; k += thin_block<T>) {
        const Block<T> response(y + (n * s.places + p) * s.filters, k, s.filters);
        for (int64_t t = 0; t < s.taps; ++t) response.add_to(pixels[sources[t]], totals + t * stride + k);
      }
    }
    for (int64_t k = 0; k < s.filters; ++k) {
      for (int64_t t = 0; t < s.taps; ++t) W[(n * s.filters + k) * s.taps + t] = by_tap[t * stride + k];
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void thin_responses(const ThinShape& shape, const T* x, const T* W, int64_t begin, int64_t end, T* y) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(responses<T>)(shape, x, W, begin, end, y);
}

template <typename T>
void thin_pictures(const ThinShape& shape, const T* W, const T* y, int64_t begin, int64_t end, T* x) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(pictures<T>)(shape, W, y, begin, end, x);
}

template <typename T>
void thin_weights(const ThinShape& shape, const T* x, const T* y, int64_t begin, int64_t end, T* W) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(weights<T>)(shape, x, y, begin, end, W);
}

template void thin_responses(const ThinShape&, const float*, const float*, int64_t, int64_t, float*);
template void thin_responses(const ThinShape&, const double*, const double*, int64_t, int64_t, double*);
template void thin_pictures(const ThinShape&, const float*, const float*, int64_t, int64_t, float*);
template void thin_pictures(const ThinShape&, const double*, const double*, int64_t, int64_t, double*);
template void thin_weights(const ThinShape&, const float*, const float*, int64_t, int64_t, float*);
template void thin_weights(const ThinShape&, const double*, const double*, int64_t, int64_t, double*);

}  // namespace harmonium::kernels
#endif
