#include "derive/plan.hpp"

#include "derive/costs.hpp"
#include "derive/score/jacobian.hpp"
#include "ir/calculus.hpp"
#include "ir/lower.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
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

std::optional<double> likely_low_state(const Units& units) {
  return units.discrete() ? std::optional(low_state(units)) : std::nullopt;
}

}  // namespace

Plan::Plan(const Record& record, Layer visible_blocks, const Families& visible_families, Layer hidden_blocks,
           const Families& hidden_families, std::shared_ptr<const Elimination> elimination,
           std::shared_ptr<const HiddenTree> hidden_tree, Index columns, int64_t modelled_width)
    : visible_layer(std::move(visible_blocks)),
      hidden_layer(std::move(hidden_blocks)),
      on_host(is_host(record.values.front().tensor.device())),
      program(std::make_shared<Program>()),
      v(program->input(width(visible_layer), likely_low_state(visible_layer.front().units))),
      order(std::move(elimination)),
      tree(std::move(hidden_tree)),
      columns_(std::move(columns)),
      modelled_width_(modelled_width) {
  for (size_t i = 0; i < hidden_layer.size(); ++i) {
    h.push_back(program->input(hidden_layer[i].units.width(), likely_low_state(hidden_layer[i].units)));
    hidden_targets_.push_back({h.back(), 0, hidden_layer[i].units, hidden_families[i]});
    pairwise_flips.emplace_back(hidden_families[i], hidden_layer[i]);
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

const Attempt<TreeTables>& Plan::tree_tables() const {
  return attempt(tree_tables_, [&] { return plan_tables(*program, energy, h, *tree); });
}

const Attempt<Separation>& Plan::visible() const {
  return attempt(visible_, [&] {
    if (visible_targets_.empty()) throw Obstacle("p(v|h) does not factorise");
    return separate(*program, energy, visible_targets_);
  });
}

const Attempt<Posterior>& Plan::posterior() const {
  return attempt(posterior_, [&] {
    if (tree && !order) return tree_posterior(*program, v, tree_tables().required(), tree);
    if (!order)
      return independent_posterior(*program, hidden().required(), hidden_layer, hidden_targets_, "ĥ", "code");
    // One dense precision would be wasteful for many small groups.
    constexpr int64_t widest_of_groups = 64;
    if (order->roles == std::vector{Elimination::Role::gaussian} &&
        (order->groups == 1 || h[0].width <= widest_of_groups || !hidden().path)) {
      if (auto found = gaussian_posterior(*program, energy, h[0], hidden_layer)) return *found;
    }
    return eliminated_posterior(*program, hidden().required(), *order, hidden_targets_);
  });
}

const Attempt<Posterior>& Plan::visible_posterior() const {
  return attempt(visible_posterior_, [&] {
    return independent_posterior(*program, visible().required(), visible_layer, visible_targets_, "v̂",
                                 "mean");
  });
}

// The theorem. Its derivatives by v are those of the expected energy, rest − Σ natural·E[T], with the moments
// held fixed: they enter as adjoints. They remain functions of v and of the parameters, so the gradient of a
// loss passes through them.
const Attempt<Expr>& Plan::gradient() const {
  return attempt(gradient_, [&] {
    const auto& given = posterior().required();
    seed(*program, adjoints_, given.rest, number(1, 1));
    for (const auto& [natural, moment] : given.statistics) seed(*program, adjoints_, natural, -1 * moment);
    return differentiate(*program, adjoints_, v);
  });
}

const Attempt<ScoreTermsPlan>& Plan::score_terms() const {
  return attempt(score_terms_, [&] {
    const Var slope{program.get(), gradient().required()};
    const auto error =
        0.5 * (columns_.empty() ? slope : slope.gather(columns_)).labelled({"g"}, "slope").power(2).sum();
    ScoreTermsPlan terms{error, {}, {}};
    const SecondOrderPlanner planner{
        *program,  v,
        columns_,  posterior().required(),
        adjoints_, [&](const auto& values) { return cost_of_values(*this, values).microseconds; }};
    std::vector<Expr> natural;
    for (const auto& statistic : planner.posterior.statistics) natural.push_back(statistic.natural);
    for (auto& group : term_groups(*program, v, planner.posterior.rest, natural)) {
      const auto part = planner.cheapest(group);
      terms.variance = program->add(terms.variance, part.variance);
      terms.curvature = program->add(terms.curvature, part.curvature);
      std::ranges::copy(part.pooled, std::back_inserter(terms.pooled));
      terms.by_terms.emplace_back(std::move(group), part);
    }
    for (const auto* node : nodes_under({terms.variance, terms.curvature})) {
      if (node->is_batched() && node->height * node->width > threshold(Threshold::largest_batched_tangent))
        throw Obstacle(fmt::format("the Jacobian of '{}' is too large to hold for one row", node->origin));
    }
    return terms;
  });
}

const Attempt<ContractionPlan>& Plan::contraction() const {
  return attempt(contraction_, [&] {
    Jacobians jacobians(*program, v, columns_);
    const auto value = posterior().required().contraction(jacobians);
    return ContractionPlan{value, jacobians.pooled()};
  });
}

Units Plan::discrete_units() const {
  const auto units = uniform_discrete_units(visible_layer);
  if (!units) throw Obstacle("the visible units are not discrete");
  return *units;
}

const Attempt<FlipPlan>& Plan::flips() const {
  return attempt(flips_, [&] {
    if (tree) {
      tree_moves(flipped_block(false)).required();
      return plan_flips(*program, v, discrete_units(), modelled_width_, {tree_tables().required().rest, {}},
                        {}, {}, /*beside_tree=*/true);
    }
    if (order) throw Obstacle("the hidden units are coupled");
    return plan_flips(*program, v, discrete_units(), modelled_width_, hidden().required(), hidden_targets_,
                      hidden_layer);
  });
}

const Attempt<MovePlan>& Plan::moves() const {
  return attempt(moves_, [&] {
    if (tree) return plan_moves(*program, v, {tree_tables().required().rest, {}}, {}, {});
    if (order) throw Obstacle("the hidden units are coupled");
    return plan_moves(*program, v, hidden().required(), hidden_targets_, hidden_layer);
  });
}

const Attempt<CompiledMoves>& Plan::other_moves(const Block& block) const {
  return attempt(other_moves_[block.offset],
                 [&] { return plan_other_moves(*program, v, moves().required(), block); });
}

const Attempt<TreeMoves>& Plan::tree_moves(const Block& block) const {
  return attempt(tree_moves_[{block.offset, block.units.width()}], [&] {
    const bool two_state = uniform_discrete_units(visible_layer) && block.units.states == 1;
    return TreeMoves(*program, v, tree_tables().required(), tree, block, two_state);
  });
}

Block Plan::flipped_block(bool with_context) const {
  auto units = discrete_units();
  units.shape = {(with_context ? v.width : modelled_width_) / units.states};
  return {"", units, 0};
}

const Attempt<Quadratic>& Plan::couplings() const {
  return attempt(couplings_,
                 [&] { return plan_quadratic(*program, v, discrete_units(), hidden().required().rest); });
}

}  // namespace harmonium::detail
