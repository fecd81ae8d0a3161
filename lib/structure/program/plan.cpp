#include "structure/program/plan.hpp"

#include "model/layer.hpp"
#include "structure/program/calculus.hpp"
#include "structure/program/jacobian.hpp"
#include "structure/program/lower.hpp"
#include "util/autograd.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

template <typename Path, typename Build>
const Attempt<Path>& attempt(std::optional<Attempt<Path>>& known, const Build& build) {
  if (known) return *known;
  const Differentiating outside_inference;
  try {
    return known.emplace(build(), std::string());
  } catch (const Obstacle& obstacle) {
    return known.emplace(std::nullopt, obstacle.what());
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

/// `layer` has the blocks of independent units, and `slots` stand for coupled ones.
ScoreTermsPlan plan_score_terms(Program& program, const Expr& v, const Separation& hidden, const Layer& layer,
                                std::vector<JointSlot> slots, const Adjoints& adjoints,
                                const Index& columns) {
  Jacobians jacobians(program, v, columns);
  ScoreTermsPlan plan{{}, {}, std::move(slots)};
  const auto add_pairs = [&](size_t block, const std::vector<Expr>& parts) {
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      for (int64_t j = i; j < std::ssize(parts); ++j) {
        const auto gram = (i == j ? 1 : 2) * jacobians.gram(parts[i], parts[j]);
        if (!gram.is_zero()) plan.pairs.push_back({block, i, j, gram});
      }
    }
  };
  std::vector<Expr> coupled;
  for (const auto& slot : plan.slots) coupled.push_back(slot.natural);
  add_pairs(0, coupled);
  for (size_t block = 0; block < layer.size(); ++block) {
    const auto& units = layer[block].units;
    constexpr int64_t most_states = 64;
    if (units.states > most_states)
      throw Obstacle(fmt::format("the variance has a term for each pair of the {} states of a hidden unit",
                                 units.states));
    std::vector<Expr> parts;
    for (const auto& natural : hidden.natural[block]) {
      for (int64_t state = 0; state < units.states; ++state) {
        parts.push_back(program.gather(natural, index_range(state, units.count(), units.states)));
      }
    }
    add_pairs(block, parts);
  }
  plan.curvature = jacobians.laplacian(adjoints);
  plan.pooled = jacobians.pooled();
  for (const auto* node : nodes_under(plan.values())) {
    if (node->is_fan() && node->height * node->width > threshold(Threshold::largest_fan))
      throw Obstacle(fmt::format("the Jacobian of '{}' is too large to hold for one row", node->origin));
  }
  return plan;
}

}  // namespace

std::vector<Expr> ScoreTermsPlan::values() const {
  std::vector all{curvature};
  for (const auto& pair : pairs) all.push_back(pair.gram);
  return all;
}

Plan::Plan(const Record& record, Layer visible_blocks, const Families& visible_families, Layer hidden_blocks,
           const Families& hidden_families, std::shared_ptr<const Elimination> elimination, Index columns)
    : visible_layer(std::move(visible_blocks)),
      hidden_layer(std::move(hidden_blocks)),
      program(std::make_shared<Program>()),
      v(program->input(width(visible_layer))),
      order(std::move(elimination)),
      columns_(std::move(columns)) {
  for (size_t i = 0; i < hidden_layer.size(); ++i) {
    h.push_back(program->input(hidden_layer[i].units.width()));
    hidden_targets_.push_back({h.back(), 0, hidden_layer[i].units, hidden_families[i]});
  }
  for (size_t i = 0; i < visible_families.size(); ++i)
    visible_targets_.push_back({v, visible_layer[i].offset, visible_layer[i].units, visible_families[i]});
  if (order) statistics = joint_statistics(*order, hidden_targets_);
  auto inputs = h;
  inputs.insert(inputs.begin(), v);
  energy = lower(*program, record, inputs);
}

const Attempt<Separation>& Plan::hidden() const {
  return attempt(hidden_, [&] {
    return order ? plan_joint(*program, energy, *order, hidden_targets_)
                 : separate(*program, energy, hidden_targets_);
  });
}

const Attempt<Separation>& Plan::visible() const {
  return attempt(visible_, [&] {
    if (visible_targets_.empty()) throw Obstacle("p(v|h) does not factorise");
    return separate(*program, energy, visible_targets_);
  });
}

const Attempt<ScorePlan>& Plan::score() const {
  return attempt(score_, [&] { return plan_score(*program, v, required(hidden()), adjoints_); });
}

const Attempt<ScoreTermsPlan>& Plan::score_terms() const {
  return attempt(score_terms_, [&] {
    required(score());
    const auto& separation = required(hidden());
    return plan_score_terms(
        *program, v, separation, order ? Layer() : hidden_layer,
        order ? moving_slots(*program, separation, *order, statistics) : std::vector<JointSlot>(), adjoints_,
        columns_);
  });
}

Units Plan::discrete_units() const {
  const auto units = uniform_discrete_units(visible_layer);
  if (!units) throw Obstacle("the visible units are not discrete");
  return *units;
}

const Attempt<FlipPlan>& Plan::flips() const {
  return attempt(flips_, [&] {
    if (order) throw Obstacle("the hidden units are coupled");
    return plan_flips(*program, v, discrete_units(), required(hidden()), hidden_layer);
  });
}

const Attempt<MovePlan>& Plan::moves() const {
  return attempt(moves_, [&] {
    if (order) throw Obstacle("the hidden units are coupled");
    return plan_moves(*program, v, required(hidden()));
  });
}

const Attempt<Quadratic>& Plan::couplings() const {
  return attempt(couplings_,
                 [&] { return plan_quadratic(*program, v, discrete_units(), required(hidden()).rest); });
}

}  // namespace harmonium::detail
