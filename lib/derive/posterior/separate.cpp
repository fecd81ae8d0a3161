#include "derive/posterior/separate.hpp"

#include <fmt/format.h>

#include "families/by_quadrature.hpp"
#include "ir/calculus.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

using Polynomial = std::vector<Expr>;  // Coefficients from degree 0 up; empty for "not a polynomial".

Polynomial times(Program& program, const Polynomial& a, const Polynomial& b) {
  constexpr size_t most_terms = 5;
  if (a.size() + b.size() - 1 > most_terms) return {};
  Polynomial product(a.size() + b.size() - 1, number(0, a.front().width));
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j)
      product[i + j] = program.add(product[i + j], program.multiply(a[i], b[j]));
  }
  return product;
}

/// Writes functions of one unit as c₀ + Σₛ cₛ Tₛ(x), from their values at a few points.
class Basis {
 public:
  explicit Basis(const WantedBlock& target)
      : any_function_(target.units.discrete() || is_angle(target.units)), points_(points_for(target)) {
    auto columns = target.family->statistics(points_);
    columns.insert(columns.begin(), torch::ones_like(points_));
    inverse_ = torch::stack(columns, 1).inverse();
  }

  std::vector<Expr> fit(Program& program, const Node* node, const Node* source) const {
    std::vector<Expr> coefficients(points_.size(0), number(0, node->width));
    const auto add = [&](const Expr& factor, const Tensor& values) {
      const auto weights = tidy(inverse_.mv(values));
      for (size_t s = 0; s < coefficients.size(); ++s) {
        coefficients[s] =
            program.add(coefficients[s], weights[static_cast<int64_t>(s)].item<double>() * factor);
      }
    };
    // Expanding (x − u)² first avoids subtracting large squares.
    if (const auto polynomial = expand(program, node, source); !polynomial.empty()) {
      for (size_t k = 0; k < polynomial.size(); ++k) add(polynomial[k], points_.pow(static_cast<double>(k)));
      return coefficients;
    }
    const auto numbers = torch::zeros_like(points_);
    for (int64_t a = 0; a < points_.size(0); ++a) {
      const auto value = program.substitute(node, source, number(points_[a].item<double>(), node->width));
      if (value.node == nullptr && std::isfinite(value.scale)) {
        numbers[a] = value.scale;
      } else if (value.node != nullptr && any_function_) {
        add(value, torch::eye(points_.size(0), torch::kDouble)[a]);
      } else {
        throw Obstacle(fmt::format("'{}' hides the statistics of a unit", node->origin));
      }
    }
    add(number(1, node->width), numbers);
    return coefficients;
  }

 private:
  static Tensor points_for(const WantedBlock& target) {
    if (target.units.discrete()) return torch::tensor({low_state(target.units), 1.0}, torch::kDouble);
    if (const auto* own = dynamic_cast<const QuadratureFamily*>(target.family.get()))
      return own->fitting_points();
    const auto n = torch::arange(std::ssize(target.family->probe_points()) + 1, torch::kDouble);
    // 1, −1, 2, −2, … on the real line, where a statistic may have a kink at zero.
    return is_real(target.units) ? (1 + (n / 2).floor()) * (1 - 2 * (n % 2)) : 1 + n;
  }

  /// Removes the solve's rounding from weights such as 0 and 1, which simplify the program.
  static Tensor tidy(const Tensor& weights) {
    const auto rounded = (weights * 1024).round() / 1024;
    return torch::where((weights - rounded).abs() < 1e-12 * weights.abs().max(), rounded, weights);
  }

  bool any_function_;  // Whether a function may hold parameters, as cos(h − μ) does.
  Tensor points_;
  Tensor inverse_;
};

/// Adds Σⱼ adjointⱼ·nodeⱼ, for an elementwise function of `source`, to one target's part of the result.
void add_term(Program& program, const WantedBlock& target, const Node* node, const Node* source,
              const Expr& adjoint, Expr& rest, std::vector<Expr>& natural) {
  const auto columns = source->is_input() ? index_range(0, source->width) : *picks_of(*source);
  Index inside;
  Index units;
  for (int64_t j = 0; j < source->width; ++j) {
    if (columns[j] < target.offset || columns[j] >= target.offset + target.units.width()) continue;
    inside.push_back(j);
    units.push_back(columns[j] - target.offset);
  }
  if (source->inputs != target.input.node->inputs || inside.empty()) return;
  const auto coefficients = Basis(target).fit(program, node, source);
  const auto part = [&](size_t s) {
    return program.gather(program.multiply(adjoint, coefficients[s]), inside);
  };
  rest = program.add(rest, program.sum(part(0)));
  for (size_t s = 0; s < natural.size(); ++s) {
    natural[s] = program.add(natural[s], -1 * program.scatter(part(s + 1), units, target.units.width()));
  }
}

}  // namespace

const Node* source_of(const Node* node, uint64_t inputs) {
  const Node* source = nullptr;
  const auto pointwise = [](const Node* part) { return part->as<Pointwise>() != nullptr; };
  for (const auto* next : nodes_under({node}, pointwise)) {
    if ((next->inputs & inputs) == 0 || pointwise(next)) continue;
    const auto* picks = picks_of(*next);
    const auto* root = picks != nullptr && std::ranges::min(*picks) >= 0 ? next->operands[0] : next;
    if (!root->is_input() || source != nullptr) return nullptr;
    source = next;
  }
  return source;
}

Polynomial expand(Program& program, const Node* node, const Node* source) {
  if (node == source) return {number(0, node->width), number(1, node->width)};
  if ((node->inputs & source->inputs) == 0) return {expr_of(node)};
  const auto degree = own_degree(*node, source->inputs);
  if (degree > 2) return {};
  std::vector<Polynomial> x;
  std::vector<Expr> at_zero;
  for (const auto* operand : node->operands) {
    if (x.emplace_back(expand(program, operand, source)).empty()) return {};
    at_zero.push_back(x.back().front());
  }
  if (degree == 2) return times(program, x.front(), x.back());  // a product or a square
  Polynomial sum{node->op->rebuild(program, *node, at_zero)};
  for (size_t k = 0; k < x.size(); ++k) {
    sum.resize(std::max(sum.size(), x[k].size()), number(0, node->width));
    for (size_t i = 1; i < x[k].size(); ++i)
      sum[i] = program.add(sum[i], node->op->push_forward(program, *node, k, x[k][i]));
  }
  return sum;
}

Separation separate(Program& program, const Expr& energy, const std::vector<WantedBlock>& targets) {
  Separation result;
  uint64_t inputs = 0;
  for (const auto& target : targets) {
    inputs |= target.input.node->inputs;
    result.natural.emplace_back(target.family->probe_points().size(), number(0, target.units.width()));
  }
  const auto [rest, weights] = summands_of(program, energy, inputs);
  result.rest = rest;
  for (const auto& [node, weight] : weights) {
    program.set_origin(node->origin);
    const auto* source = source_of(node, inputs);
    if (source == nullptr)
      throw Obstacle(fmt::format("'{}' is a nonlinear function of several units", node->origin));
    for (size_t i = 0; i < targets.size(); ++i)
      add_term(program, targets[i], node, source, weight, result.rest, result.natural[i]);
  }
  return result;
}

Expr straighten(Program& program, const Expr& x, const Expr& input, double low) {
  const auto inputs = input.node->inputs;
  return program.rewrite(x, [&](const Node* node) -> std::optional<Expr> {
    const bool bent = node->as<Pointwise>() != nullptr && own_degree(*node, inputs) > 1;
    const auto* source = bent ? source_of(node, inputs) : nullptr;
    if (source == nullptr) return std::nullopt;
    const auto at_low = program.substitute(node, source, number(low, node->width));
    const auto at_one = program.substitute(node, source, number(1, node->width));
    const auto slope = 1 / (1 - low) * program.add(at_one, -1 * at_low);
    return program.add(program.multiply(slope, source), program.add(at_one, -1 * slope));
  });
}

}  // namespace harmonium::detail
