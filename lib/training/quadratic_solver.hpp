#pragma once

#include <functional>

#include "harmonium/training.hpp"

namespace harmonium::detail {

/// Minimises a convex quadratic from its gradients alone, one in each step. Since they are linear in x, their
/// differences are products with the Hessian. Vectors are flat, and its state can be saved.
class QuadraticSolver {
 public:
  using Gradient = std::function<Tensor(const Tensor& x)>;
  /// Applies, in place, the proximal map of a penalty with kinks for a step of this length.
  using Proximal = std::function<void(const Tensor& x, double step)>;

  void start(const Tensor& x, const Gradient& gradient_at);
  bool started() const { return x_.defined(); }
  /// By conjugate gradients or, given `proximal`, by accelerated proximal gradients. Returns false, and
  /// stays, once the minimum is reached. Throws an Error if there is none.
  bool step(const Gradient& gradient_at, const Proximal& proximal);
  const Tensor& x() const { return x_; }

  void save(NamedTensors& state) const;
  void restore(const NamedTensors& state, torch::Device device);

 private:
  bool conjugate_step(const Gradient& gradient_at);
  bool proximal_step(const Gradient& gradient_at, const Proximal& proximal);

  Tensor x_;
  Tensor gradient_;
  Tensor direction_;      // The next one of conjugate gradients, or else the last move.
  Tensor change_;         // Of the gradient in the last proximal move.
  double scale_ = 0;      // The length of the gradient at zero.
  double curvature_ = 0;  // The greatest that has been met.
  double run_ = 0;        // The proximal steps since the momentum was last dropped.
};

/// The options with `solve` settled, and with no epochs if they are left to the solver. Refuses to solve a
/// loss that is no quadratic.
TrainOptions with_solver_chosen(Model& model, const Objective& objective, const Dataset& data,
                                TrainOptions options);

}  // namespace harmonium::detail
