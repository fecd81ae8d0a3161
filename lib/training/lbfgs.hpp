#pragma once

#include <functional>
#include <optional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// L-BFGS with a backtracking line search that steps back from NaN and infinity, which LibTorch's does not,
/// and with state that can be saved. Vectors are flat and float64.
class Lbfgs {
 public:
  struct Point {
    Tensor x;
    double value = 0;
    Tensor gradient;
  };
  /// May move its argument onto a constraint, and returns where it really evaluated.
  using Function = std::function<Point(const Tensor& x)>;

  /// A guess at the inverse Hessian, up to a factor, applied to a vector.
  using Preconditioner = std::function<Tensor(const Tensor&)>;

  Lbfgs() = default;
  explicit Lbfgs(Preconditioner preconditioner) : preconditioner_(std::move(preconditioner)) {}

  void start(Point point);
  bool started() const { return point_.x.defined(); }
  /// Moves to a lower point, or stays and returns false if none can be found. It tries no move that would
  /// change the value by less than the share `resolution`.
  bool step(const Function& function, double resolution = 0);
  const Point& point() const { return point_; }

  void save(NamedTensors& state) const;
  void restore(const NamedTensors& state);

 private:
  Tensor direction() const;
  std::optional<Point> search(const Function& function, const Tensor& direction, double resolution) const;

  Preconditioner preconditioner_ = [](const Tensor& x) { return x; };
  Point point_;
  Tensor moves_;    // [pairs, size], oldest first
  Tensor changes_;  // of the gradient
};

}  // namespace harmonium::detail
