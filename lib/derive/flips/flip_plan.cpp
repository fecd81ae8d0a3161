#include "derive/flips/flip_plan.hpp"

#include <fmt/format.h>

#include "derive/score/jacobian.hpp"
#include "model/layer.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

std::string too_bent(const Node& node, const char* subject) {
  return fmt::format("'{}' makes {} in v", node.origin, subject);
}

class FlipPlanner {
 public:
  FlipPlanner(Program& program, const Expr& v, const Units& units)
      : program_(program), v_(v), units_(units), reach_(v, units.states, false), jacobians_(program, v) {}

  FlipPlan plan(const Separation& separation, const Layer& layer) {
    FlipPlan plan;
    for (size_t i = 0; i < layer.size(); ++i)
      plan.hidden.push_back(hidden(separation.natural[i], layer[i].units));
    add_rest(plan, straighten(program_, separation.rest, v_, low_state(units_)));
    if (!obstacle_.empty() && !gains_ && plan.quadratic.matrix.is_zero()) throw Obstacle(obstacle_);
    if (plan.quadratic.matrix.is_zero()) plan.independent_units = units_by_colour();
    return plan;
  }

 private:
  MovedPart moved(const std::vector<Expr>& values, int64_t states) {
    const auto sets = reach_.of(values, states);
    const auto colouring = reach_.colouring(sets);
    terms_.insert(terms_.end(), sets.begin(), sets.end());
    return {values, colouring, colouring.plain() ? Tensor() : reach_.owners(colouring, sets)};
  }

  std::vector<Tensor> units_by_colour() const {
    const MovedPart all{{}, reach_.colouring(terms_), {}};
    if (!has_colours_of(Threshold::units_for_moved_couplings, all)) return {};
    const auto colours = torch::tensor(all.colouring.colour_of);
    return colours.argsort(/*stable=*/true, 0, false).split_with_sizes(index_from(colours.bincount()));
  }

  bool has_colours_of(Threshold units, const MovedPart& part) const {
    return !part.colouring.plain() && part.colouring.count * threshold(units) <= units_.count();
  }

  void note(const Node* bent, const char* subject) {
    if (bent != nullptr && obstacle_.empty()) obstacle_ = too_bent(*bent, subject);
  }

  HiddenFlips hidden(std::vector<Expr> natural, const Units& units) {
    if (std::ranges::all_of(natural, &Expr::is_constant)) return {};
    const Node* bent = nullptr;
    for (auto& eta : natural) {
      eta = straighten(program_, eta, v_, low_state(units_));
      if (bent == nullptr) bent = beyond_degree(eta, v_, 1);
    }
    note(bent, "the hidden units' input more than affine");
    HiddenFlips flips{{}, {}, moved(natural, units.states)};
    gains_ = gains_ || bent == nullptr || !flips.moved.colouring.plain();
    const bool scalars = units.states == 1 && units_.states == 1;
    if (bent != nullptr || (!scalars && has_colours_of(Threshold::units_for_moved_inputs, flips.moved)))
      return flips;

    auto colouring = flips.moved.colouring;
    if (scalars && has_colours_of(Threshold::units_for_local_slopes, flips.moved)) {
      flips.pattern = local_pattern(flips.moved.owners, units_.count());
    } else {
      colouring = {index_range(0, v_.width), v_.width};
    }
    for (const auto& eta : natural) flips.slopes.push_back(jacobians_.along(colouring, eta));
    if (scalars && !flips.pattern && units.discrete())
      flips.offset = program_.substitute(natural.front(), v_.node, number(0, v_.width));
    return flips;
  }

  void add_rest(FlipPlan& plan, const Expr& rest) {
    Expr quadratic;
    for (const auto& [node, weight] : summands_of(program_, rest, v_.node->inputs).weights) {
      const auto summand = program_.multiply(weight, node);
      const auto* bent = beyond_degree(summand, v_, 2);
      note(bent, "the energy more than quadratic");
      if (!node->is_input()) {
        auto part = moved({summand}, 1);
        if (bent != nullptr || has_colours_of(Threshold::units_for_moved_couplings, part)) {
          gains_ = gains_ || !part.colouring.plain();
          plan.summands.push_back(std::move(part));
          continue;
        }
      }
      quadratic = program_.add(quadratic, program_.sum(summand));
    }
    plan.quadratic = plan_quadratic(program_, v_, units_, quadratic);
  }

  Program& program_;
  Expr v_;
  Units units_;
  Reach reach_;
  Jacobians jacobians_;
  Reach::Sets terms_;  // The units in each term so far.
  std::string obstacle_;
  bool gains_ = false;  // Whether some part costs less than a pass for each unit.
};

Quadratic quadratic_form(Program& program, const Expr& v, const Expr& straight) {
  if (const auto* bent = beyond_degree(straight, v, 2))
    throw Obstacle(too_bent(*bent, "the energy more than quadratic"));
  Adjoints adjoints;
  seed(program, adjoints, straight, number(1, 1));
  Quadratic result{program.substitute(differentiate(program, adjoints, v), v.node, number(0, v.width)), {}};
  Jacobians jacobians(program, v);
  for (const auto& term : second_order_terms(program, adjoints, v))
    result.matrix = program.add(result.matrix, 0.5 * jacobians.outer(term.weight, term.a, term.b));
  return result;
}

}  // namespace

Quadratic plan_quadratic(Program& program, const Expr& v, const Units& units, const Expr& x) {
  return quadratic_form(program, v, straighten(program, x, v, low_state(units)));
}

MovePlan plan_moves(Program& program, const Expr& v, const Separation& separation) {
  MovePlan plan{quadratic_form(program, v, separation.rest), {}};
  Jacobians jacobians(program, v);
  for (const auto& block : separation.natural) {
    auto& slopes = plan.slopes.emplace_back();
    for (const auto& eta : block) {
      if (const auto* bent = beyond_degree(eta, v, 1))
        throw Obstacle(too_bent(*bent, "the hidden units' input more than affine"));
      slopes.push_back(jacobians.matrix(eta));
    }
  }
  return plan;
}

FlipPlan plan_flips(Program& program, const Expr& v, const Units& units, const Separation& separation,
                    const Layer& hidden_layer) {
  return FlipPlanner(program, v, units).plan(separation, hidden_layer);
}

}  // namespace harmonium::detail
