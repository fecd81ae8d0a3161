#include "kernels/tree_flip.hpp"

#include <vector>

#include "kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tree_flip.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace harmonium::kernels::HWY_NAMESPACE {
namespace {

using Doubles = Tag<double>;
constexpr int64_t lanes = hn::MaxLanes(Doubles()), tile = tree_flip_rows;

/// One unit's copies, for one tile of rows.
class TreePass {
 public:
  explicit TreePass(const TreeFlips& problem) : p_(problem), states_(problem.states) {}

  /// Leaves each copy's belief, and its message for each state of its parent. A root's one message is its
  /// mass.
  void upward(int64_t unit, int64_t row) {
    first_ = p_.starts[unit], end_ = p_.starts[unit + 1], row_ = row;
    signs_ = p_.signs + unit * p_.rows + row;
    const auto size = static_cast<size_t>((end_ - first_) * states_ * tile);
    if (beliefs_.size() < size) beliefs_.resize(size), messages_.resize(size);
    for (auto j = first_ * states_; j < end_ * states_; ++j) {
      const auto rise = hn::Set(d_, p_.rises[j]), fall = hn::Set(d_, p_.falls[j]);
      for (int64_t r = 0; r < tile; r += lanes) {
        const auto sign = hn::LoadU(d_, signs_ + r);
        const auto moved = hn::IfThenElse(hn::Gt(sign, hn::Zero(d_)), rise, fall);
        hn::StoreU(hn::IfThenElse(hn::Eq(sign, hn::Zero(d_)), hn::Set(d_, 1), moved), d_, belief(0, j) + r);
      }
    }
    for (auto copy = end_; copy-- > first_;) {
      const auto parent = p_.parents[copy], targets = parent < 0 ? 1 : states_;
      const double* table = (parent < 0 ? p_.marginals : p_.conditionals) + offset(copy);
      for (int64_t t = 0; t < targets; ++t) {
        hn::Vec<Doubles>
            sums[tile / lanes]{};  // NOLINT(modernize-avoid-c-arrays): a vector is no template argument
        for (int64_t s = 0; s < states_; ++s) {
          for (int64_t r = 0; r < tile; r += lanes)
            sums[r / lanes] = hn::MulAdd(hn::LoadU(d_, table + (s * targets + t) * p_.rows + r),
                                         hn::LoadU(d_, belief(copy, s) + r), sums[r / lanes]);
        }
        for (int64_t r = 0; r < tile; r += lanes) {
          hn::StoreU(sums[r / lanes], d_, message(copy, t) + r);
          if (parent >= 0)
            hn::StoreU(hn::Mul(sums[r / lanes], hn::LoadU(d_, belief(parent, t) + r)), d_,
                       belief(parent, t) + r);
        }
      }
    }
  }

  void write_masses(double* masses) {
    for (int64_t r = 0; r < tile; ++r) masses[r] = 1;
    for (auto copy = first_; copy < end_; ++copy) {
      for (int64_t r = 0; p_.parents[copy] < 0 && r < tile; ++r) masses[r] *= message(copy, 0)[r];
    }
  }

  /// Each belief becomes upstream·q, where q is the copy's marginal after the move. That is the gradient by
  /// its change, and q(parent)·belief/message is the one by its table.
  void downward(const double* upstream, double* by_marginals, double* by_conditionals, double* by_slopes) {
    for (auto copy = first_; copy < end_; ++copy) {
      const auto parent = p_.parents[copy], targets = parent < 0 ? 1 : states_;
      const double* table = (parent < 0 ? p_.marginals : p_.conditionals) + offset(copy);
      double* by_table = (parent < 0 ? by_marginals : by_conditionals) + offset(copy);
      for (int64_t t = 0; t < targets; ++t) {
        const double* above = parent < 0 ? upstream : belief(parent, t);
        for (int64_t r = 0; r < tile; r += lanes)
          hn::StoreU(hn::Div(hn::LoadU(d_, above + r), hn::LoadU(d_, message(copy, t) + r)), d_,
                     message(copy, t) + r);
      }
      for (int64_t s = 0; s < states_; ++s) {
        hn::Vec<Doubles> sums[tile / lanes]{};  // NOLINT(modernize-avoid-c-arrays)
        double* own = belief(copy, s);
        for (int64_t t = 0; t < targets; ++t) {
          for (int64_t r = 0; r < tile; r += lanes) {
            const auto entry = (s * targets + t) * p_.rows + r;
            const auto share = hn::Mul(hn::LoadU(d_, message(copy, t) + r), hn::LoadU(d_, own + r));
            hn::StoreU(hn::Add(hn::LoadU(d_, by_table + entry), share), d_, by_table + entry);
            sums[r / lanes] = hn::MulAdd(hn::LoadU(d_, table + entry), share, sums[r / lanes]);
          }
        }
        auto total = hn::Zero(d_);
        for (int64_t r = 0; r < tile; r += lanes) {
          hn::StoreU(sums[r / lanes], d_, own + r);
          total = hn::MulAdd(sums[r / lanes], hn::LoadU(d_, signs_ + r), total);
        }
        by_slopes[copy * states_ + s] += hn::ReduceSum(d_, total);
      }
    }
  }

 private:
  double* belief(int64_t copy, int64_t s) { return beliefs_.data() + ((copy - first_) * states_ + s) * tile; }
  double* message(int64_t copy, int64_t t) {
    return messages_.data() + ((copy - first_) * states_ + t) * tile;
  }
  int64_t offset(int64_t copy) const {
    return p_.tables[copy] * states_ * (p_.parents[copy] < 0 ? 1 : states_) * p_.rows + row_;
  }

  const TreeFlips p_;
  const int64_t states_;
  Doubles d_;
  int64_t first_ = 0, end_ = 0, row_ = 0;
  const double* signs_ = nullptr;
  std::vector<double> beliefs_, messages_;
};

HWY_FLATTEN void forward_along_trees(const TreeFlips& problem, double* masses) {
  TreePass pass(problem);
  for (int64_t row = 0; row < problem.rows; row += tile) {
    for (int64_t unit = 0; unit < problem.units; ++unit) {
      pass.upward(unit, row);
      pass.write_masses(masses + unit * problem.rows + row);
    }
  }
}

HWY_FLATTEN void backward_along_trees(const TreeFlips& problem, const double* upstream, double* by_marginals,
                                      double* by_conditionals, double* by_slopes) {
  TreePass pass(problem);
  for (int64_t row = 0; row < problem.rows; row += tile) {
    for (int64_t unit = 0; unit < problem.units; ++unit) {
      pass.upward(unit, row);
      pass.downward(upstream + unit * problem.rows + row, by_marginals, by_conditionals, by_slopes);
    }
  }
}

}  // namespace
}  // namespace harmonium::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace harmonium::kernels {

void tree_flip_forward(const TreeFlips& problem, double* masses) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(forward_along_trees)(problem, masses);
}

void tree_flip_backward(const TreeFlips& problem, const double* upstream, double* by_marginals,
                        double* by_conditionals, double* by_slopes) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(backward_along_trees)(problem, upstream, by_marginals, by_conditionals,
                                                          by_slopes);
}

}  // namespace harmonium::kernels
#endif
