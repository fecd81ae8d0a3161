#include "structure/plan.hpp"

#include "model/layer.hpp"
#include "structure/calculus.hpp"
#include "structure/jacobian.hpp"
#include "structure/lower.hpp"

namespace harmonium::detail {
namespace {

template <typename Build>
auto attempt(const Build& build) -> Attempt<decltype(build())> {
  try {
    return {build(), {}};
  } catch (const Obstacle& obstacle) {
    return {std::nullopt, obstacle.what()};
  }
}

template <typename Path>
const Path& required(const Attempt<Path>& earlier) {
  if (!earlier.path) throw Obstacle(earlier.obstacle);
  return *earlier.path;
}

ScorePlan plan_score(Program& program, const Expr& v, const Separation& hidden, Adjoints& adjoints) {
  ScorePlan plan;
  seed(program, adjoints, hidden.rest, number(1, 1));
  for (size_t block = 0; block < hidden.natural.size(); ++block) {
    for (int64_t s = 0; s < std::ssize(hidden.natural[block]); ++s) {
      const auto& natural = hidden.natural[block][s];
      if (natural.is_constant()) continue;
      plan.moments.push_back({block, s, program.input(natural.width)});
      seed(program, adjoints, natural, -1 * plan.moments.back().input);
    }
  }
  plan.gradient = differentiate(program, adjoints, v);
  return plan;
}

ScoreTermsPlan plan_score_terms(Program& program, const Expr& v, const Separation& hidden, const Layer& layer,
                                const Adjoints& adjoints, const Index& columns) {
  Jacobians jacobians(program, v, columns);
  ScoreTermsPlan plan;
  for (const auto& term : second_order_terms(program, adjoints, v)) {
    plan.curvature = program.add(plan.curvature,
                                 program.sum(program.multiply(term.weight, jacobians.gram(term.a, term.b))));
  }
  for (size_t block = 0; block < layer.size(); ++block) {
    const auto& units = layer[block].units;
    std::vector<Expr> parts;
    for (const auto& natural : hidden.natural[block]) {
      for (int64_t state = 0; state < units.states; ++state) {
        parts.push_back(program.gather(natural, index_range(state, units.count(), units.states)));
      }
    }
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      for (int64_t j = i; j < std::ssize(parts); ++j) {
        const auto gram = (i == j ? 1 : 2) * jacobians.gram(parts[i], parts[j]);
        if (!gram.is_zero()) plan.pairs.push_back({block, i, j, gram});
      }
    }
  }
  return plan;
}

FlipPlan plan_flips(Program& program, const Expr& v, const Separation& hidden, const Layer& layer) {
  const auto units = uniform_discrete_units(layer);
  if (!units) throw Obstacle("the visible units are not discrete");
  Jacobians jacobians(program, v);
  FlipPlan plan;
  for (const auto& block : hidden.natural) {
    auto& slopes = plan.slopes.emplace_back();
    for (const auto& natural : block) {
      const auto straight = straighten(program, natural, v, low_state(*units));
      require_degree(straight, v, 1, "makes the hidden units' input more than affine in v");
      slopes.push_back(jacobians.matrix(straight));
    }
  }
  const auto rest = straighten(program, hidden.rest, v, low_state(*units));
  require_degree(rest, v, 2, "makes the energy more than quadratic in v");
  Adjoints adjoints;
  seed(program, adjoints, rest, number(1, 1));
  plan.field = program.substitute(differentiate(program, adjoints, v), v.node, number(0, v.width));
  for (const auto& term : second_order_terms(program, adjoints, v)) {
    plan.quadratic = program.add(plan.quadratic, 0.5 * jacobians.outer(term.weight, term.a, term.b));
  }
  return plan;
}

}  // namespace

Plan::Plan(const Record& record, const Layer& visible_layer, const Families& visible_families,
           const Layer& hidden_layer, const Families& hidden_families, const Index& columns)
    : v(program.input(width(visible_layer))) {
  std::vector<Target> hidden_targets;
  for (size_t i = 0; i < hidden_layer.size(); ++i) {
    h.push_back(program.input(hidden_layer[i].units.width()));
    hidden_targets.push_back({h.back(), 0, hidden_layer[i].units, hidden_families[i]});
  }
  std::vector<Target> visible_targets;
  for (size_t i = 0; i < visible_families.size(); ++i) {
    visible_targets.push_back({v, visible_layer[i].offset, visible_layer[i].units, visible_families[i]});
  }
  auto inputs = h;
  inputs.insert(inputs.begin(), v);
  energy = lower(program, record, inputs);

  Adjoints adjoints;
  hidden = attempt([&] { return separate(program, energy, hidden_targets); });
  score = attempt([&] { return plan_score(program, v, required(hidden), adjoints); });
  score_terms = attempt([&] {
    required(score);
    return plan_score_terms(program, v, required(hidden), hidden_layer, adjoints, columns);
  });
  flips = attempt([&] { return plan_flips(program, v, required(hidden), visible_layer); });
  if (!visible_targets.empty()) visible = attempt([&] { return separate(program, energy, visible_targets); });
}

}  // namespace harmonium::detail
