// The posterior of hidden units along chains or trees, whose statistics are the indicators of states and of
// pairs.
#include <fmt/format.h>

#include "derive/posterior/posterior.hpp"
#include "derive/posterior/subtrees.hpp"
#include "derive/score/jacobian.hpp"
#include "model/layer.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

using SharedTree = std::shared_ptr<const HiddenTree>;

/// The work of a pass, as multiplications in a matrix product. An exponential takes as long as about 80.
double work_of_pass(const Forest& forest, int64_t states) {
  return 80.0 * static_cast<double>((forest.size() + forest.edges() * states) * states);
}

/// The means of the indicators of states and then, `with_pairs`, of pairs. [rows, both widths].
Tensor moments_along(const HiddenTree& tree, const std::vector<Tensor>& tables, bool with_pairs) {
  const auto& forest = tree.forest;
  const auto [unary, pairs] = log_marginals(forest, potentials_of(tree, tables[0], tables[1]));
  auto all = unary.flatten(0, 1);
  if (with_pairs) {
    const auto parents =
        unary.index_select(0, table_on(forest.parents, all.device()).slice(0, forest.roots()));
    all = torch::cat({all, (pairs + parents.unsqueeze(1)).flatten(0, 2)});
  }
  return all.exp().t().contiguous();
}

/// Σᵢ var[∂E/∂vᵢ]. ∂E/∂vᵢ is a sum of the tables' slopes over the subtree that vᵢ reaches.
Expr variance_of_slopes(Program& program, const Expr& v, const TreeTables& tables, const SharedTree& tree,
                        Jacobians& jacobians) {
  Reach reach(v, 1, true);
  if (std::ranges::all_of(reach.of({tables.unary}), Reach::is_empty) &&
      std::ranges::all_of(reach.of({tables.pairs}), Reach::is_empty))
    return {};
  const auto subtrees = std::make_shared<const Subtrees>(*tree, reach, tables.unary, tables.pairs);
  std::vector operands{tables.unary, tables.pairs};
  for (const auto& table : {tables.unary, tables.pairs})
    operands.push_back(jacobians.along(subtrees->colouring, table));
  if (operands.back().is_zero() || subtrees->forest.edges() == 0) operands.pop_back();
  std::vector<int64_t> heights;
  for (const auto& x : operands) heights.push_back(x.height());
  const auto value = [tree, subtrees, heights](const std::vector<Tensor>& x) {
    const auto K = tree->states;
    const auto whole = log_marginals(tree->forest, potentials_of(*tree, x[0], x[1]));
    std::vector inputs{whole.unary, whole.pairs};
    for (size_t i = 2; i < x.size(); ++i)  // as [colours, width, rows or 1]
      inputs.push_back(x[i].reshape({-1, heights[i], x[i].size(-1)})
                           .permute({1, 2, 0})
                           .expand({subtrees->colouring.count, -1, -1}));
    const auto of_rows = [subtrees, K](const std::vector<Tensor>& in) {
      return variance_along_trees(
          subtrees->forest, subtrees->marginals({in[0], in[1]}),
          {subtrees->changes(in[2].unflatten(1, {-1, K}), false),
           in.size() > 3 ? subtrees->changes(in[3].unflatten(1, {-1, K, K}), true) : Tensor()});
    };
    const auto& forest = subtrees->forest;
    return in_row_chunks(of_rows, inputs, inputs.size(), (forest.size() + forest.edges() * K) * K)
        .unsqueeze(1);
  };
  const double work =
      2 * work_of_pass(tree->forest, tree->states) + work_of_pass(subtrees->forest, tree->states);
  return opaque(program, {.name = "the variance along a tree", .value = value, .products = work}, operands,
                1);
}

}  // namespace

Posterior tree_posterior(Program& program, const Expr& v, const TreeTables& tables, const SharedTree& tree) {
  const auto& [rest, unary, pairs] = tables;
  const auto call = [&](const char* name, const char* python, int passes, int64_t width, const auto& value) {
    const auto text = python == nullptr ? ""
                                        : fmt::format("{}($0, $1, [{}], [{}])", python,
                                                      fmt::join(tree->forest.parents, ", "),
                                                      fmt::join(tree->states_of, ", "));
    const double work = passes * work_of_pass(tree->forest, tree->states);
    return Var{&program, opaque(program, {.name = name, .value = value, .python = text, .products = work},
                                {unary, pairs}, width)};
  };
  const auto marginals = [&](bool with_pairs) {
    return call("marginals", with_pairs ? nullptr : "_tree_marginals", 2,
                unary.width + (with_pairs ? pairs.width : 0),
                [tree, with_pairs](const auto& x) { return moments_along(*tree, x, with_pairs); });
  };
  const auto mass = call("log partition", "_tree_log_mass", 1, 1, [tree](const auto& x) {
    return log_mass(tree->forest, potentials_of(*tree, x[0], x[1])).unsqueeze(1);
  });
  const auto of_states = marginals(false), moments = pairs.is_constant() ? of_states : marginals(true);
  std::vector<Expr> means;
  for (const auto& block : tree->layer) {
    const double low = low_state(block.units);
    means.push_back(labelled_mean(low + (1 - low) * of_states.gather(tree->indicators_of(means.size())),
                                  tree->layer, means.size(), "ĥ", "code"));
  }
  Posterior posterior{rest,
                      program.add(rest, -mass),
                      {},
                      [means] { return means; },
                      [&program, v, tables, tree](Jacobians& jacobians) {
                        return variance_of_slopes(program, v, tables, tree, jacobians);
                      }};
  if (!unary.is_constant())
    posterior.statistics.push_back({unary, moments.gather(index_range(0, unary.width))});
  if (!pairs.is_constant())
    posterior.statistics.push_back({pairs, moments.gather(index_range(unary.width, pairs.width))});
  return posterior;
}

}  // namespace harmonium::detail
