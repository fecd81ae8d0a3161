#include "kernels/logistic.hpp"

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/logistic.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
void losses(LogisticLoss loss, const T* x, int64_t size, T* values, T* slopes) {
  const Tag<T> tag;
  const auto one = hn::Set(tag, 1);
  for (int64_t k = 0; k < size; k += static_cast<int64_t>(hn::Lanes(tag))) {
    const auto input = load_padded(x, k, size);
    // Both probabilities come from exp(−|x|), so the smaller keeps all its digits.
    const auto odds = hn::IfThenElse(hn::IsNaN(input), input, hn::Exp(tag, hn::Neg(hn::Abs(input))));
    const auto larger = hn::Div(one, hn::Add(one, odds)), smaller = hn::Mul(odds, larger);
    const auto negative = hn::Lt(input, hn::Zero(tag));
    const auto flips = hn::IfThenElse(negative, larger, smaller);
    if (loss == LogisticLoss::logarithmic) {
      const auto value = hn::Sub(hn::Log1p(tag, odds), hn::IfThenElseZero(negative, input));
      store_part(hn::IfThenElse(hn::IsNaN(input), input, value), values, k, size);
      store_part(hn::Neg(flips), slopes, k, size);
    } else {
      const auto value = hn::Mul(flips, flips), stays = hn::IfThenElse(negative, smaller, larger);
      store_part(value, values, k, size);
      store_part(hn::Mul(hn::Mul(hn::Set(tag, -2), stays), value), slopes, k, size);
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void logistic_losses(LogisticLoss loss, const T* x, int64_t size, T* values, T* slopes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(losses<T>)(loss, x, size, values, slopes);
}

template void logistic_losses(LogisticLoss, const float*, int64_t, float*, float*);
template void logistic_losses(LogisticLoss, const double*, int64_t, double*, double*);

}  // namespace harmonium::kernels
#endif
