#include "ir/interval.hpp"

#include <algorithm>

namespace harmonium::detail {
namespace {

/// Underflow must not turn "positive" into "may be zero".
double off_zero(double x) { return std::copysign(std::max(std::abs(x), Interval::tiny), x); }

double product_of_ends(double a, double b) { return a == 0 || b == 0 ? 0 : off_zero(a * b); }

}  // namespace

Interval operator+(const Interval& a, const Interval& b) {
  const Interval sum{a.low + b.low, a.high + b.high};
  return std::isnan(sum.low) || std::isnan(sum.high) ? Interval() : sum;
}

Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] = std::minmax({product_of_ends(a.low, b.low), product_of_ends(a.low, b.high),
                                        product_of_ends(a.high, b.low), product_of_ends(a.high, b.high)});
  return {low, high};
}

Interval magnitude(const Interval& x) {
  const auto [near, far] = std::minmax({std::abs(x.low), std::abs(x.high)});
  return {x.holds_zero() ? 0 : near, far};
}

Interval raised(const Interval& x, double exponent) {
  if (exponent == 0) return {1, 1};
  const bool whole = exponent == std::round(exponent), even = std::fmod(exponent, 2) == 0;
  const auto base = even ? magnitude(x) : whole ? x : overlap(x, Interval::not_negative());
  if (exponent < 0 && base.holds_zero() && base.low != 0) return {};
  const auto at = [&](double end) {
    return end == 0 ? std::pow(0, exponent) : off_zero(std::pow(end, exponent));
  };
  const auto [low, high] = std::minmax({at(base.low), at(base.high)});
  return {low, high};
}

Interval hull(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval overlap(const Interval& a, const Interval& b) {
  const Interval common{std::max(a.low, b.low), std::min(a.high, b.high)};
  return common.low <= common.high ? common : b;
}

}  // namespace harmonium::detail
