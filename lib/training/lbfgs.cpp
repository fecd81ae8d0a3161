#include "training/lbfgs.hpp"

namespace harmonium::detail {
namespace {

double scalar_product(const Tensor& a, const Tensor& b) { return a.dot(b).item<double>(); }

}  // namespace

void Lbfgs::start(Point point) {
  point_ = std::move(point);
  moves_ = changes_ = point_.x.new_empty({0, point_.x.size(0)});
}

/// The two-loop recursion.
Tensor Lbfgs::direction() const {
  auto q = -point_.gradient;
  const auto pairs = moves_.size(0);
  if (pairs == 0) {
    q = preconditioner_(q);
    return q / std::max(1.0, q.norm().item<double>());
  }
  std::vector<double> alpha(pairs);
  for (int64_t i = pairs - 1; i >= 0; --i) {
    alpha[i] = scalar_product(moves_[i], q) / scalar_product(moves_[i], changes_[i]);
    q.sub_(changes_[i], alpha[i]);
  }
  q = preconditioner_(q) * (scalar_product(moves_[-1], changes_[-1]) /
                            scalar_product(changes_[-1], preconditioner_(changes_[-1])));
  for (int64_t i = 0; i < pairs; ++i)
    q.add_(moves_[i], alpha[i] - scalar_product(changes_[i], q) / scalar_product(moves_[i], changes_[i]));
  return q;
}

std::optional<Lbfgs::Point> Lbfgs::search(const Function& function, const Tensor& direction,
                                          double resolution) const {
  constexpr int most_trials = 20;
  double length = 1;
  const double slope = std::abs(scalar_product(point_.gradient, direction));
  for (int trial = 0; trial < most_trials && length * slope >= resolution * std::abs(point_.value); ++trial) {
    auto next = function(point_.x.add(direction, length));
    const bool finite = std::isfinite(next.value) && next.gradient.isfinite().all().item<bool>();
    if (finite &&
        next.value < point_.value + 1e-4 * std::min(0.0, scalar_product(point_.gradient, next.x - point_.x)))
      return next;
    length *= finite ? 0.4 : 0.1;
  }
  return std::nullopt;
}

bool Lbfgs::step(const Function& function, double resolution) {
  auto next = search(function, direction(), resolution);
  if (!next && moves_.size(0) > 0) {
    start(point_);  // The remembered curvature misleads; try the plain gradient.
    next = search(function, direction(), resolution);
  }
  if (!next) return false;
  constexpr int64_t memory = 10;
  const auto move = next->x - point_.x;
  const auto change = next->gradient - point_.gradient;
  if (scalar_product(move, change) >
      1e-10 * std::sqrt(scalar_product(move, move) * scalar_product(change, change))) {
    moves_ = torch::cat({moves_.slice(0, 1 - memory), move.unsqueeze(0)});
    changes_ = torch::cat({changes_.slice(0, 1 - memory), change.unsqueeze(0)});
  }
  point_ = *next;
  return true;
}

void Lbfgs::save(NamedTensors& state) const {
  if (!started()) return;
  state.insert({{"lbfgs/x", point_.x},
                {"lbfgs/value", torch::full({}, point_.value, torch::kDouble)},
                {"lbfgs/gradient", point_.gradient},
                {"lbfgs/moves", moves_},
                {"lbfgs/changes", changes_}});
}

void Lbfgs::restore(const NamedTensors& state) {
  if (!state.contains("lbfgs/x")) return;
  point_ = {state.at("lbfgs/x"), state.at("lbfgs/value").item<double>(), state.at("lbfgs/gradient")};
  moves_ = state.at("lbfgs/moves");
  changes_ = state.at("lbfgs/changes");
}

}  // namespace harmonium::detail
