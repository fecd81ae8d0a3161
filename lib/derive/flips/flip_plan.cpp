#include "derive/flips/flip_plan.hpp"

#include <fmt/format.h>

#include "derive/flips/multilinear.hpp"
#include "derive/score/jacobian.hpp"
#include "derive/term_groups.hpp"
#include "families/forms.hpp"
#include "ir/ops/contractions.hpp"
#include "ir/ops/functions.hpp"
#include "ir/ops/row_operations.hpp"
#include "model/layer.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

std::string too_bent(const Node& node, const char* subject) {
  return fmt::format("'{}' makes {} in v", node.origin, subject);
}

/// −Φ of a hidden block as summands. Empty unless the units are discrete, or their family writes Φ
/// elementwise and for any η.
std::optional<Adjoints> normaliser_terms(Program& program, const Expr& v, const WantedBlock& wanted,
                                         const Block& block, const std::vector<Expr>& natural) {
  if (const auto& units = block.units; units.states > 1 && units.discrete() && natural.size() == 1) {
    const auto on = log_sum_exp_of_runs(program, natural.front(), units.states);
    const auto phi = choices(units) > units.states ? softplus_of(program, on) : on;
    return summands_of(program, -1 * program.sum(phi), v.node->inputs).weights;
  }
  const auto forms = family_forms(program, wanted.family, block, natural);
  const auto given = nodes_under(natural);
  const auto is_elementwise = [&](const Node* node) {
    return given.contains(node) || !node->has_rows() || node->as<Pointwise>() != nullptr;
  };
  if (!forms.requirements.empty() ||
      !std::ranges::all_of(nodes_under({forms.log_normaliser}), is_elementwise))
    return std::nullopt;
  return summands_of(program, -forms.log_normaliser.sum(), v.node->inputs).weights;
}

/// With each summand that is a sum of squared distances to fixed points as matrix products.
Expr multiplied_out(Program& program, const Expr& x, const Expr& v) {
  auto [total, summands] = summands_of(program, x, v.node->inputs);
  bool changed = false;
  for (const auto& [node, weight] : summands) {
    const auto terms = program.multiply(weight, node);
    const auto products = as_matrix_products(program, terms, Index(node->width, 0), 1, 2);
    total = program.add(total, products ? *products : program.sum(terms));
    changed = changed || products;
  }
  return changed ? total : x;
}

Expr changes_in(Program& program, RankOneMoves& moves, const Adjoints& terms, int64_t count) {
  auto total = number(0, count);
  for (const auto& [node, weight] : terms) total = program.add(total, moves.change(weight, node));
  return total;
}

class FlipPlanner {
 public:
  FlipPlanner(Program& program, const Expr& v, const Units& units, int64_t modelled_width)
      : program_(program),
        v_(v),
        units_(units),
        reach_(v, units.states, false),
        jacobians_(program, v),
        delta_(program.argument(true, 1, modelled_width)),
        moves_(program, v, 0, delta_, units.states),
        without_context_(v, units.states, false, {}, modelled_width),
        multilinear_(program, v, modelled_width == v.width ? reach_ : without_context_) {}

  FlipPlan plan(const Separation& separation, const std::vector<WantedBlock>& wanted, const Layer& layer,
                bool beside_tree) {
    FlipPlan plan;
    plan.delta = delta_;
    for (size_t i = 0; i < layer.size(); ++i) {
      auto& flips = plan.hidden.emplace_back(hidden(separation.natural[i], layer[i].units));
      if (flips.moved.values.empty() || !flips.slopes.empty()) continue;
      if (const auto terms = normaliser_terms(program_, v_, wanted[i], layer[i], flips.moved.values))
        add_rank_one(flips.moved, *terms);
    }
    add_rest(plan,
             straighten(program_, multiplied_out(program_, separation.rest, v_), v_, low_state(units_)));
    if (beside_tree) return plan;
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

  /// Passes by colour remain the way for a deep convolution, and for a few units at a time.
  void add_rank_one(MovedPart& part, const Adjoints& terms) {
    const bool dense = 4 * part.colouring.count > units_.count();
    if (!dense && !std::ranges::all_of(terms, [&](const auto& term) { return moves_.is_local(term.first); }))
      return;
    try {
      part.changes = changes_in(program_, moves_, terms, delta_.width);
    } catch (const Obstacle&) {
      return;  // The passes go in chunks of units, and so need less memory.
    }
    gains_ = true;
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

  /// Empty for a summand that is left to the matrix of couplings. One product with that serves all quadratic
  /// terms, so only sparse ones stay out.
  std::optional<MovedPart> moved_summand(const Node* node, const Expr& weight) {
    const auto summand = program_.multiply(weight, node);
    const auto* bent = beyond_degree(summand, v_, 2);
    note(bent, "the energy more than quadratic");
    if (node->is_input()) return std::nullopt;
    auto part = moved({summand}, 1);
    const bool sparse = has_colours_of(Threshold::units_for_local_couplings, part);
    if (const auto gradient =
            bent != nullptr || sparse ? multilinear_.gradient({{node, weight}}) : std::nullopt) {
      gains_ = part.by_gradient = true;
      part.changes = moves_.change_along(*gradient);
      return part;
    }
    if (bent == nullptr && !has_colours_of(Threshold::units_for_moved_couplings, part)) return std::nullopt;
    gains_ = gains_ || !part.colouring.plain();
    add_rank_one(part, {{node, weight}});
    if (part.changes && units_.states == 1) part.ridge = Ridge::find(summand, v_, moves_);
    return part;
  }

  void add_rest(FlipPlan& plan, const Expr& rest) {
    Expr quadratic;
    for (const auto& group : term_groups(program_, v_, rest)) {
      std::vector<MovedPart> parts;
      Adjoints terms;
      Expr sum;
      for (const auto& [node, weight] : group.summands) {
        const auto part = moved_summand(node, weight);
        auto& total = part ? sum : quadratic;
        total = program_.add(total, program_.sum(program_.multiply(weight, node)));
        if (!part) continue;
        parts.push_back(*part);
        terms.emplace(node, weight);
      }
      // The outputs of a recurrence share their earlier steps, which must not run again for each of them.
      const auto is_dense = [](const MovedPart& part) {
        return part.colouring.plain() && !part.by_gradient && !part.ridge;
      };
      if (parts.size() > 1 && std::ranges::any_of(parts, is_dense)) {
        parts = {{{sum}, {index_range(0, units_.count()), units_.count()}, {}}};
        add_rank_one(parts.front(), terms);
      }
      std::ranges::copy(parts, std::back_inserter(plan.summands));
    }
    plan.quadratic = plan_quadratic(program_, v_, units_, quadratic);
  }

  Program& program_;
  Expr v_;
  Units units_;
  Reach reach_;
  Jacobians jacobians_;
  Expr delta_;
  RankOneMoves moves_;
  Reach without_context_;
  MultilinearTerms multilinear_;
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

MovePlan plan_moves(Program& program, const Expr& v, const Separation& separation,
                    const std::vector<WantedBlock>& hidden, const Layer& hidden_layer) {
  MovePlan plan;
  Expr quadratic;
  for (const auto& [node, weight] : summands_of(program, separation.rest, v.node->inputs).weights) {
    if (beyond_degree(node, v, 2) != nullptr) {
      seed(program, plan.others, node, weight);
    } else {
      quadratic = program.add(quadratic, program.sum(program.multiply(weight, node)));
    }
  }
  plan.quadratic = quadratic_form(program, v, quadratic);
  Jacobians jacobians(program, v);
  for (size_t i = 0; i < hidden.size(); ++i) {
    const auto& natural = separation.natural[i];
    auto& slopes = plan.slopes.emplace_back();
    const Node* bent = nullptr;
    for (const auto& eta : natural) bent = bent != nullptr ? bent : beyond_degree(eta, v, 1);
    if (bent == nullptr) {
      for (const auto& eta : natural) slopes.push_back(jacobians.matrix(eta));
      continue;
    }
    const auto terms = normaliser_terms(program, v, hidden[i], hidden_layer[i], natural);
    if (!terms) throw Obstacle(too_bent(*bent, "the hidden units' input more than affine"));
    for (const auto& [node, weight] : *terms) seed(program, plan.others, node, weight);
  }
  return plan;
}

CompiledMoves plan_other_moves(Program& program, const Expr& v, const MovePlan& plan, const Block& block) {
  const auto delta = program.argument(true, 1, block.units.width());
  RankOneMoves moves(program, v, block.offset, delta, block.units.states);
  return {delta, changes_in(program, moves, plan.others, delta.width)};
}

FlipPlan plan_flips(Program& program, const Expr& v, const Units& units, int64_t modelled_width,
                    const Separation& separation, const std::vector<WantedBlock>& hidden,
                    const Layer& hidden_layer, bool beside_tree) {
  return FlipPlanner(program, v, units, modelled_width).plan(separation, hidden, hidden_layer, beside_tree);
}

}  // namespace harmonium::detail
