#include "kernels/local_flip.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/local_flip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
struct Link {
  int64_t offset;  // of the hidden unit's rows
  T rise;
  T fall;
};

/// softplus(u ± w) − softplus(u) = log(off + on·exp(±w)), so a run of links takes one logarithm.
template <typename T>
void add_run(const LocalFlips<T>& p, const std::vector<Link<T>>& links, const T* signs, T* sums) {
  const Tag<T> tag;
  for (int64_t row = 0; row < p.rows; row += static_cast<int64_t>(hn::Lanes(tag))) {
    const auto raised = hn::Gt(hn::LoadU(tag, signs + row), hn::Zero(tag));
    const auto factor = [&](const Link<T>& link) HWY_ATTR {
      return hn::MulAdd(hn::LoadU(tag, p.on + link.offset + row),
                        hn::IfThenElse(raised, hn::Set(tag, link.rise), hn::Set(tag, link.fall)),
                        hn::LoadU(tag, p.off + link.offset + row));
    };
    auto first = hn::Set(tag, 1), second = links.size() % 2 == 0 ? first : factor(links.back());
    for (size_t i = 0; i + 1 < links.size(); i += 2) {
      first = hn::Mul(first, factor(links[i]));
      second = hn::Mul(second, factor(links[i + 1]));
    }
    hn::StoreU(hn::Add(hn::LoadU(tag, sums + row), hn::Log(tag, hn::Mul(first, second))), tag, sums + row);
  }
}

template <typename T>
void local_forward(const LocalFlips<T>& p, int64_t begin, int64_t end, T* sums) {
  constexpr T largest_exponent = 60;
  std::vector<Link<T>> links;
  for (int64_t d = begin; d < end; ++d) {
    std::fill_n(sums + d * p.rows, p.rows, T{0});
    T exponent = 0;
    for (int64_t i = p.starts[d]; i < p.starts[d + 1]; ++i) {
      const auto entry = p.entries[i];
      const auto unit = static_cast<uint32_t>(entry) % static_cast<uint32_t>(p.hidden);
      links.push_back({unit * p.rows, p.rise[entry], p.fall[entry]});
      exponent += std::abs(p.W[entry]);
      if (exponent < largest_exponent && i + 1 < p.starts[d + 1]) continue;
      add_run(p, links, p.signs + d * p.rows, sums + d * p.rows);
      links.clear();
      exponent = 0;
    }
  }
}

/// With σ = sigmoid(u + sw) and g = ∂loss/∂sum: by_u = Σ_d g (σ − on) and by_W = Σ_rows g s σ.
template <typename T>
void local_backward(const LocalFlips<T>& p, const T* upstream, int64_t begin, int64_t end, T* by_u, T* by_W) {
  const Tag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  for (int64_t k = begin; k < end; ++k) {
    const T *HWY_RESTRICT on = p.on + k * p.rows, *HWY_RESTRICT off = p.off + k * p.rows;
    T* HWY_RESTRICT total = by_u + k * p.rows;
    std::fill_n(total, p.rows, T{0});
    for (int64_t entry = k; entry < p.colours * p.hidden; entry += p.hidden) {
      auto by_weight = hn::Zero(tag);
      const auto rise = hn::Set(tag, p.rise[entry]), fall = hn::Set(tag, p.fall[entry]);
      const auto offset = p.owners[entry] * p.rows;
      for (int64_t row = 0; p.owners[entry] < p.visible && row < p.rows; row += lanes) {
        const auto sign = hn::LoadU(tag, p.signs + offset + row), g = hn::LoadU(tag, upstream + offset + row);
        const auto before = hn::LoadU(tag, on + row);
        const auto odds = hn::Mul(before, hn::IfThenElse(hn::Gt(sign, hn::Zero(tag)), rise, fall));
        const auto after = hn::Div(odds, hn::Add(odds, hn::LoadU(tag, off + row)));
        hn::StoreU(hn::MulAdd(g, hn::Sub(after, before), hn::LoadU(tag, total + row)), tag, total + row);
        by_weight = hn::MulAdd(hn::Mul(g, sign), after, by_weight);
      }
      by_W[entry] = hn::ReduceSum(tag, by_weight);
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

template <typename T>
void local_flip_forward(const LocalFlips<T>& problem, int64_t begin, int64_t end, T* sums) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(local_forward<T>)(problem, begin, end, sums);
}

template <typename T>
void local_flip_backward(const LocalFlips<T>& problem, const T* upstream, int64_t begin, int64_t end, T* by_u,
                         T* by_W) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(local_backward<T>)(problem, upstream, begin, end, by_u, by_W);
}

template void local_flip_forward(const LocalFlips<float>&, int64_t, int64_t, float*);
template void local_flip_forward(const LocalFlips<double>&, int64_t, int64_t, double*);
template void local_flip_backward(const LocalFlips<float>&, const float*, int64_t, int64_t, float*, float*);
template void local_flip_backward(const LocalFlips<double>&, const double*, int64_t, int64_t, double*,
                                  double*);

}  // namespace harmonium::kernels
#endif
