#pragma once

#include <cmath>
#include <functional>

namespace harmonium::detail {

struct MeasuredSlope {
  double value;
  double uncertainty;
};

/// A fourth-order central difference of f at 0, where f is `centre`. The uncertainty covers truncation, a
/// kink at the centre, and a relative error of `rounding` in f.
inline MeasuredSlope finite_difference(const std::function<double(double)>& f, double centre, double step,
                                       double rounding = 1e-14) {
  const double near_up = f(step), near_down = f(-step), far_up = f(2 * step), far_down = f(-2 * step);
  const double near = (near_up - near_down) / (2 * step);
  const double far = (far_up - far_down) / (4 * step);
  const double kink = (near_up + near_down - 2 * centre - (far_up + far_down - 2 * centre) / 4) / step;
  return {(4 * near - far) / 3,
          std::abs(near - far) + 1.5 * std::abs(kink) + rounding * (1 + std::abs(centre)) / step};
}

}  // namespace harmonium::detail
