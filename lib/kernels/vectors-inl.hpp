// What the kernels share. Included once for each SIMD target, so the guard toggles.
#if defined(HARMONIUM_KERNELS_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef HARMONIUM_KERNELS_VECTORS_INL
#undef HARMONIUM_KERNELS_VECTORS_INL
#else
#define HARMONIUM_KERNELS_VECTORS_INL
#endif

#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::CappedTag<T, 64 / sizeof(T)>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;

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

}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
