#pragma once

#include <optional>

#include "harmonium/core.hpp"
#include "model/domains/domain.hpp"

// Where units can live. Each support is one entry of the table in `supports.cpp`.
namespace harmonium::detail {

/// A smooth map v(x) from the real line onto a continuous support. Score matching, noise and samplers work in
/// x, so it is also the support's metric.
struct CoordinateChart {
  Tensor (*from_line)(const Tensor& x);
  Tensor (*to_line)(const Tensor& v);
  Tensor (*log_slope)(const Tensor& x);  ///< log dv/dx
  /// The score of the density of x, from that of v.
  Tensor (*score)(const Tensor& x, const Tensor& score_of_v);
  /// What each unit adds to the curvature in x, to give the loss that weighs the score in v by (dv/dx)².
  double curvature;
};

struct Support {
  /// `own` is for a support that only a user's family knows.
  enum class Moves : uint8_t { flip, change_state, step, slide, own };

  std::string_view name;  ///< As in `Units`. A limit may follow it, if it ends in a space.
  Moves moves;
  double low = -HUGE_VAL;  ///< Bounds on each column. Continuous units never reach them.
  double high = HUGE_VAL;
  bool may_be_off = false;  ///< Whether a unit has a state in which none of its columns is 1.
  const CoordinateChart* chart =
      nullptr;  ///< Null for the real line itself, and for units that do not slide.
  /// What a file may hold, with a remedy. {0} stands for the last code, and {1} for the support's whole name.
  const char* takes = "";
  const Domain& (*domain)() = nullptr;  ///< For units that slide, and are neither real nor have a chart.
};

const Support& support_of(const Units& units);

inline bool is_continuous(const Units& units) { return support_of(units).moves == Support::Moves::slide; }
inline bool has_chart(const Units& units) { return support_of(units).chart != nullptr; }
inline bool has_domain(const Units& units) { return support_of(units).domain != nullptr; }
inline const Domain& domain_of(const Units& units) { return support_of(units).domain(); }
inline bool is_region(const Units& units) { return units.region != nullptr; }
inline bool is_angle(const Units& units) { return units.support == "angle"; }
inline bool is_ordered(const Units& units) { return units.support == "ordered"; }
/// Whether the units have a uniform distribution.
inline bool is_compact(const Units& units) { return has_domain(units) && !is_region(units); }
inline bool is_real(const Units& units) {
  return is_continuous(units) && !has_chart(units) && !has_domain(units);
}
inline bool is_positive(const Units& units) { return is_continuous(units) && support_of(units).low == 0; }
/// Whether the units move by flips, by changes of state, or by steps of a count.
inline bool has_steps(const Units& units) { return units.discrete() || units.counts(); }

/// The lower of a two-state unit's values; the upper is 1. Also the "off" value of a one-hot column.
inline double low_state(const Units& units) { return units.discrete() ? support_of(units).low : 0; }
/// The number of a discrete unit's states.
inline int64_t choices(const Units& units) {
  return units.states + (units.states == 1 || support_of(units).may_be_off ? 1 : 0);
}
/// The largest count, which may be infinite; nothing if the units are not counts.
std::optional<double> count_limit(const Units& units);

/// These two leave units without a chart as they are.
inline Tensor to_line(const Units& units, const Tensor& v) {
  return has_chart(units) ? support_of(units).chart->to_line(v) : v;
}
inline Tensor from_line(const Units& units, const Tensor& x) {
  return has_chart(units) ? support_of(units).chart->from_line(x) : x;
}
/// log dv/dx of each column.
inline Tensor log_slope(const Units& units, const Tensor& x) {
  return has_chart(units) ? support_of(units).chart->log_slope(x) : torch::zeros_like(x);
}

/// One of the units, as a block of its own.
inline Units single(Units units) {
  units.shape = {1};
  return units;
}

/// Marks the cells of a file that are outside the support. One-hot units are given by their codes. A
/// `Domain` judges its own.
Tensor outside_support(const Units& units, const Tensor& cells);

}  // namespace harmonium::detail
