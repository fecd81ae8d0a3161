#pragma once

#include <cmath>

namespace harmonium::detail {

/// Bounds on every entry of a tensor. An open end is the nearest number inside it, so "positive" starts at
/// `Interval::tiny`.
struct Interval {
  static constexpr double tiny = 1e-300;
  static constexpr double below_one = 1 - 1e-15;

  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  static Interval positive() { return {tiny, HUGE_VAL}; }
  static Interval not_negative() { return {0, HUGE_VAL}; }

  bool inside(const Interval& other) const { return low >= other.low && high <= other.high; }
  bool holds_zero() const { return low <= 0 && high >= 0; }
  bool bounded() const { return std::isfinite(low) && std::isfinite(high); }
};

Interval operator+(const Interval& a, const Interval& b);
Interval operator*(const Interval& a, const Interval& b);
Interval raised(const Interval& x, double exponent);
Interval magnitude(const Interval& x);
/// The least interval that holds both.
Interval hull(const Interval& a, const Interval& b);
Interval overlap(const Interval& a, const Interval& b);

}  // namespace harmonium::detail
