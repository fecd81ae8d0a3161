#include "derive/score/by_terms.hpp"

#include "util/thresholds.hpp"

namespace harmonium::detail {

SecondOrder SecondOrderPlanner::planned(const Adjoints& own, bool hidden,
                                        Jacobians::Strategy strategy) const {
  Jacobians jacobians(program, v, columns);
  jacobians.prefer(strategy);
  const auto variance = hidden ? posterior.variance(jacobians) : Expr(), curvature = jacobians.laplacian(own);
  return {variance, curvature, jacobians.pooled(), strategy};
}

bool SecondOrderPlanner::may_gain(const SecondOrder& plain) const {
  std::vector roots{plain.variance, plain.curvature};
  const auto is_heavy = [](const Node* node) {
    return node->is_batched() || (node->has_rows() && is_sum_of_groups(*node));
  };
  return std::ranges::any_of(nodes_under(roots), is_heavy);
}

SecondOrder SecondOrderPlanner::cheapest(const TermGroup& group) const {
  using enum Jacobians::Strategy;
  auto own = adjoints;
  std::erase_if(own, [&](const auto& entry) { return !group.nodes.contains(entry.first); });
  auto best = planned(own, group.hidden, passes);
  if (!may_gain(best) &&
      std::ranges::none_of(group.nodes, [](const Node* node) { return is_sum_of_groups(*node); }))
    return best;
  const auto percent = static_cast<double>(threshold(Threshold::most_work_for_sparse));
  std::optional<double> limit;
  const auto is_product = [](const Node* node) {
    return node->has_rows() && node->op->role(*node) == OpRole::product;
  };
  const bool has_filters =
      std::ranges::any_of(nodes_under({group.nodes.begin(), group.nodes.end()}), is_product);
  for (const auto strategy : {summed, sparse, sparse_after_filters}) {
    if (strategy != sparse && !has_filters) continue;
    const auto other = planned(own, group.hidden, strategy);
    if (other.variance == best.variance && other.curvature == best.curvature) continue;
    if (!limit) limit = percent / 100 * work({best.variance, best.curvature});
    const double its_work = work({other.variance, other.curvature});
    if (its_work >= limit) continue;
    best = other;
    limit = std::max(1.0, percent / 100) * its_work;
  }
  return best;
}

}  // namespace harmonium::detail
