#include "kernels/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/mixture.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

/// O are the real cells that a row has, and M its holes. Each component's covariance of O is LL′.
class RowConditioner {
 public:
  RowConditioner(const MixtureArrays& mixture, const MixtureRows& rows)
      : m_(mixture),
        rows_(rows),
        lanes_(static_cast<int64_t>(hn::Lanes(tag))),
        factors_(m_.components * triangle(m_.reals)),
        constants_(m_.components),
        shares_(m_.components),
        z_(m_.reals * component_block),
        free_draw_(m_.reals) {}

  void condition(int64_t row) {
    x_ = rows_.x + row * m_.reals;
    const auto is_hole = [&](int64_t j) { return std::isnan(x_[j]); };
    if (!factored_ || std::ranges::any_of(present_, is_hole) || !std::ranges::all_of(holes_, is_hole))
      factor();
    weigh(row);
    if (rows_.with_means) write_means(row);
    for (int64_t draw = 0; draw < rows_.draws; ++draw) write_draw(draw * rows_.rows + row);
  }

 private:
  using V = Vector<double>;
  static constexpr Tag<double> tag{};
  static int64_t triangle(int64_t side) { return side * (side + 1) / 2; }

  /// Entry (i, j) of L for the components from k on. The diagonal is kept as its reciprocal.
  double* entry(int64_t k, int64_t i, int64_t j) {
    return factors_.data() + k * triangle(std::ssize(present_)) + (triangle(i) + j) * lanes_;
  }
  V load(const double* values) const { return hn::LoadU(tag, values); }
  V z(int64_t i) const { return load(z_.data() + i * lanes_); }
  V covariance(int64_t k, int64_t a, int64_t b) const {
    return load(m_.covariances + (a * m_.reals + b) * m_.components + k);
  }

  /// `from` − Σⱼ a[j]·b[j], in two chains of additions that the processor can overlap.
  V less_dot(V from, const double* a, const double* b, int64_t count) const {
    auto other = hn::Zero(tag);
    for (; count >= 2; count -= 2, a += 2 * lanes_, b += 2 * lanes_) {
      from = hn::NegMulAdd(load(a), load(b), from);
      other = hn::NegMulAdd(load(a + lanes_), load(b + lanes_), other);
    }
    return hn::Add(count > 0 ? hn::NegMulAdd(load(a), load(b), from) : from, other);
  }

  void factor() {
    factored_ = true;
    present_.clear();
    holes_.clear();
    for (int64_t j = 0; j < m_.reals; ++j) (std::isnan(x_[j]) ? holes_ : present_).push_back(j);
    const auto count = std::ssize(present_);
    for (int64_t k = 0; k < m_.components; k += lanes_) {
      auto constant = hn::Sub(load(m_.log_weights + k), hn::Set(tag, 0.5 * static_cast<double>(count) *
                                                                         std::log(2 * std::numbers::pi)));
      for (int64_t j = 0; j < count; ++j) {
        const auto left = [&](int64_t i) {
          return less_dot(covariance(k, present_[i], present_[j]), entry(k, i, 0), entry(k, j, 0), j);
        };
        const auto inverse = hn::Div(hn::Set(tag, 1), hn::Sqrt(left(j)));
        hn::StoreU(inverse, tag, entry(k, j, j));
        constant = hn::Add(constant, hn::Log(tag, inverse));
        for (int64_t i = j + 1; i < count; ++i) hn::StoreU(hn::Mul(left(i), inverse), tag, entry(k, i, j));
      }
      hn::StoreU(constant, tag, constants_.data() + k);
    }
  }

  /// Sets z = L⁻¹(x − centre) over O, and returns ‖z‖².
  template <typename Centre>
  V whiten(int64_t k, const Centre& centre) {
    auto squares = hn::Zero(tag);
    for (int64_t i = 0; const auto j : present_) {
      const auto left = less_dot(hn::Sub(hn::Set(tag, x_[j]), centre(j)), entry(k, i, 0), z_.data(), i);
      const auto value = hn::Mul(left, load(entry(k, i, i)));
      hn::StoreU(value, tag, z_.data() + i++ * lanes_);
      squares = hn::MulAdd(value, value, squares);
    }
    return squares;
  }

  /// Calls `use` with each hole and its value, centre + Σ_MO Σ_OO⁻¹ (x − centre).
  template <typename Centre, typename Use>
  void regress(int64_t k, const Centre& centre, const Use& use) {
    whiten(k, centre);
    for (auto i = std::ssize(present_) - 1; i >= 0; --i) {
      const auto value = hn::Mul(z(i), load(entry(k, i, i)));
      hn::StoreU(value, tag, z_.data() + i * lanes_);
      for (int64_t j = 0; j < i; ++j)
        hn::StoreU(hn::NegMulAdd(value, load(entry(k, i, j)), z(j)), tag, z_.data() + j * lanes_);
    }
    for (const auto hole : holes_) {
      auto value = centre(hole);
      for (int64_t i = 0; const auto j : present_) value = hn::MulAdd(covariance(k, hole, j), z(i++), value);
      use(hole, value);
    }
  }

  auto means_from(int64_t k) const {
    return [this, k](int64_t j) { return load(m_.means + j * m_.components + k); };
  }

  /// Sets each component's share of the row, up to `total_`.
  void weigh(int64_t row) {
    const int64_t* codes = rows_.codes + row * m_.categories;
    auto highest = hn::Set(tag, -INFINITY);
    for (int64_t k = 0; k < m_.components; k += lanes_) {
      auto score = hn::MulAdd(whiten(k, means_from(k)), hn::Set(tag, -0.5), load(constants_.data() + k));
      for (int64_t c = 0; c < m_.categories; ++c) {
        if (codes[c] >= 0)
          score =
              hn::Add(score, load(m_.log_probabilities + (m_.first_state[c] + codes[c]) * m_.components + k));
      }
      hn::StoreU(score, tag, shares_.data() + k);
      highest = hn::Max(highest, score);
    }
    highest = hn::MaxOfLanes(tag, highest);
    auto total = hn::Zero(tag);
    for (int64_t k = 0; k < m_.components; k += lanes_) {
      const auto below = hn::Sub(load(shares_.data() + k), highest);
      const auto matters = hn::Gt(below, hn::Set(tag, -36));  // The others are lost in the sum's rounding.
      const auto share =
          hn::AllFalse(tag, matters) ? hn::Zero(tag) : hn::IfThenElseZero(matters, hn::Exp(tag, below));
      hn::StoreU(share, tag, shares_.data() + k);
      total = hn::Add(total, share);
    }
    total_ = hn::ReduceSum(tag, total);
    rows_.log_mass[row] = hn::GetLane(highest) + std::log(total_);
  }

  void write_means(int64_t row) {
    double* mean = rows_.mean_x + row * m_.reals;
    for (const auto hole : holes_) mean[hole] = 0;
    for (int64_t k = 0; !holes_.empty() && k < m_.components; k += lanes_) {
      const auto share = load(shares_.data() + k);
      if (hn::AllTrue(tag, hn::Eq(share, hn::Zero(tag)))) continue;
      regress(k, means_from(k), [&](int64_t hole, V value) {
        mean[hole] += hn::ReduceSum(tag, hn::Mul(share, value)) / total_;
      });
    }
    for (int64_t c = 0; c < m_.categories; ++c) {
      if (rows_.codes[row * m_.categories + c] >= 0) continue;
      for (auto state = m_.first_state[c]; state < m_.first_state[c + 1]; ++state) {
        const auto sums = less_dot(hn::Zero(tag), shares_.data(), m_.probabilities + state * m_.components,
                                   m_.components / lanes_);
        rows_.mean_states[row * m_.first_state[m_.categories] + state] = -hn::ReduceSum(tag, sums) / total_;
      }
    }
  }

  /// A draw that ignores the row, moved by the regression on its misfit, is a draw given the row.
  void write_draw(int64_t at) {
    double left = total_ * (1 - rows_.uniform[at]);
    int64_t chosen = 0;
    for (int64_t k = 0; k < m_.components && left > 0; ++k) {
      left -= shares_[k];
      chosen = shares_[k] > 0 ? k : chosen;
    }
    rows_.drawn_component[at] = chosen;
    if (holes_.empty()) return;
    for (int64_t i = 0; i < m_.reals; ++i) {
      const double* root = m_.roots + (chosen * m_.reals + i) * m_.reals;
      free_draw_[i] = m_.means[i * m_.components + chosen];
      for (int64_t j = 0; j <= i; ++j) free_draw_[i] += root[j] * rows_.normal[at * m_.reals + j];
    }
    const auto lane = chosen % lanes_;
    regress(
        chosen - lane, [&](int64_t j) { return hn::Set(tag, free_draw_[j]); },
        [&](int64_t hole, V value) { rows_.drawn_x[at * m_.reals + hole] = hn::ExtractLane(value, lane); });
  }

  const MixtureArrays& m_;
  const MixtureRows& rows_;
  int64_t lanes_;
  const double* x_ = nullptr;
  bool factored_ = false;
  std::vector<int64_t> present_;
  std::vector<int64_t> holes_;
  std::vector<double> factors_;
  std::vector<double> constants_;  // log weight − ½ log det 2πΣ_OO
  std::vector<double> shares_;
  double total_ = 0;
  std::vector<double> z_;
  std::vector<double> free_draw_;
};

void condition_rows(const MixtureArrays& mixture, const MixtureRows& rows, int64_t begin, int64_t end) {
  RowConditioner conditioner(mixture, rows);
  for (int64_t place = begin; place < end; ++place) conditioner.condition(rows.order[place]);
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

void condition_mixture(const MixtureArrays& mixture, const MixtureRows& rows, int64_t begin, int64_t end) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(condition_rows)(mixture, rows, begin, end);
}

}  // namespace harmonium::kernels
#endif
