#include "derive/flips/tree_moves.hpp"

#include "capture/record.hpp"
#include "derive/flips/subprogram.hpp"
#include "derive/flips/tree_flip_sums.hpp"
#include "derive/posterior/separate.hpp"
#include "derive/score/jacobian.hpp"
#include "model/layer.hpp"
#include "util/device.hpp"
#include "util/upload.hpp"

// A move has an axis of its own, before the rows: the state that a one-hot unit goes to, or else one entry.
namespace harmonium::detail {
namespace {

/// The changes in one table for the copies, [copies, ..., moves, rows], from its slopes along the colours of
/// the columns. `x` is [units, states, rows]: the present states of one-hot units, or else the steps.
Tensor changes_by_slopes(const Subtrees& subtrees, const Tensor& slopes, const Tensor& x, int64_t K,
                         bool of_pairs) {
  const auto moves = x.size(1), colours = subtrees.colouring.count;
  const auto by_colour =
      slopes.expand({colours * moves, -1}).reshape({colours, moves, -1, of_pairs ? K * K : K});
  const auto own = subtrees.changes(by_colour.permute({0, 2, 3, 1}), of_pairs);
  const auto owners = table_on(subtrees.owners, x.device()).slice(0, of_pairs ? subtrees.forest.roots() : 0);
  const auto given = x.index_select(0, owners);
  const auto changes =
      moves == 1 ? own.unsqueeze(3) * given.unsqueeze(1) : own.unsqueeze(3) - own.bmm(given).unsqueeze(2);
  return of_pairs ? changes.unflatten(1, {K, K}) : changes;
}

/// The rows with all units of each colour moved, [colours · moves · rows, width], from `v` as [width, rows].
Tensor rows_by_colour(const Colouring& colouring, const Tensor& v, int64_t offset, const Tensor& x) {
  const auto moves = x.size(1), width = x.size(0) * moves;
  const auto chosen = table_on(colouring.colour_of, v.device()) ==
                      torch::arange(colouring.count, v.options().dtype(torch::kLong)).unsqueeze(1);
  const auto by_row = x.permute({2, 0, 1});
  const auto steps = moves == 1 ? by_row : torch::eye(moves, v.options()).view({moves, 1, 1, moves}) - by_row;
  const auto shifts = (chosen.view({colouring.count, 1, 1, -1, 1}) * steps).flatten(3);
  return (v.t() + torch::constant_pad_nd(shifts, {offset, v.size(0) - offset - width}))
      .flatten(0, 2)
      .contiguous();
}

}  // namespace

TreeMoves::TreeMoves(Program& program, const Expr& v, const TreeTables& tables,
                     std::shared_ptr<const HiddenTree> tree, Block block, bool all_two_state)
    : v_(v), tree_(std::move(tree)), block_(std::move(block)), needed_{tables.unary, tables.pairs} {
  const auto& units = block_.units;
  const auto shift = program.input(units.width());
  const auto shifted =
      program.add(v, program.scatter(shift, index_range(block_.offset, shift.width), v.width));
  auto moved = needed_;
  for (auto& table : moved)
    table = program.substitute(all_two_state ? straighten(program, table, v, low_state(units)) : table,
                               v.node, shifted);
  Reach reach(shift, units.states, false);
  const auto is_reached = [&](const Expr& table) {
    return !std::ranges::all_of(reach.of({table}), Reach::is_empty);
  };
  if (std::ranges::none_of(moved, is_reached)) return;
  subtrees_ = std::make_shared<const Subtrees>(*tree_, reach, moved[0], moved[1]);
  moves_pairs_ = is_reached(moved[1]);
  if (!moves_pairs_) moved.pop_back();

  if (std::ranges::any_of(moved,
                          [&](const Expr& table) { return beyond_degree(table, shift, 1) != nullptr; }))
    return;
  Colouring of_columns{{}, subtrees_->colouring.count * units.states};
  for (const auto colour : subtrees_->colouring.colour_of)
    std::ranges::copy(index_range(colour * units.states, units.states),
                      std::back_inserter(of_columns.colour_of));
  Jacobians jacobians(program, shift);
  for (auto& table : moved) table = jacobians.along(of_columns, table);
  if (std::ranges::all_of(moved, &Expr::is_constant)) std::ranges::copy(moved, std::back_inserter(needed_));
}

Tensor TreeMoves::changes(Evaluator& evaluate, const std::vector<Tensor>& values, const Tensor& steps) const {
  if (!subtrees_) return torch::zeros_like(steps);
  const auto v = evaluate(v_).detach();
  const auto K = tree_->states, moves = block_.units.states, count = block_.units.count();
  const auto whole = log_marginals(tree_->forest, potentials_of(*tree_, values[0], values[1]));
  const auto x = (moves == 1 ? steps : v.narrow(1, block_.offset, steps.size(1)))
                     .t()
                     .contiguous()
                     .view({count, moves, -1});
  if (suits_kernel() && has_own_kernels(v.device()) && !is_recording()) {
    const auto slopes = values[2].expand({subtrees_->colouring.count, -1}).unflatten(1, {-1, K});
    if (const auto sums = tree_flip_sums(*subtrees_, whole, subtrees_->changes(slopes, false), x.squeeze(1));
        sums.defined())
      return sums.t();
  }
  std::vector inputs{x, whole.unary, whole.pairs};
  const auto& forest = subtrees_->forest;
  auto numbers = (forest.size() + forest.edges() * K) * K * moves;

  // The changes in the unary table, and in the pairs' if those move.
  std::function<Potentials(const std::vector<Tensor>&)> changes_in;
  if (has_slopes()) {
    inputs.insert(inputs.end(), values.begin() + 2, values.end());
    changes_in = [subtrees = subtrees_, K](const std::vector<Tensor>& in) -> Potentials {
      return {changes_by_slopes(*subtrees, in[3], in[0], K, false),
              in.size() > 4 ? changes_by_slopes(*subtrees, in[4], in[0], K, true) : Tensor()};
    };
  } else {
    const Subprogram run(evaluate.program(), {needed_.begin(), needed_.begin() + (moves_pairs_ ? 2 : 1)},
                         [](const Node* node) { return node->has_rows() && !node->is_input(); });
    inputs.push_back(v.t());
    for (const auto* node : run.given())
      inputs.push_back(evaluate.value(node).slice(0, 0, node->is_input() ? 0 : INT64_MAX));
    numbers += subtrees_->colouring.count * moves * std::max(run.largest(), v.size(1));
    const auto position = std::ranges::find(run.given(), v_.node) - run.given().begin();
    changes_in = [=, subtrees = subtrees_, offset = block_.offset](const std::vector<Tensor>& in) {
      const auto tables_at = [&](const Tensor& rows) {
        std::vector given(in.begin() + 4, in.end());
        given[position] = rows;
        return run(given, rows.size(0));
      };
      const auto before = tables_at(in[3].t().contiguous());
      auto after = tables_at(rows_by_colour(subtrees->colouring, in[3], offset, in[0]));
      for (size_t i = 0; i < after.size(); ++i) {
        const auto change = after[i].unflatten(0, {-1, moves, in[0].size(2)}) - before[i];
        const auto by_colour =
            change.permute({0, 3, 1, 2}).unflatten(1, i == 0 ? Index{-1, K} : Index{-1, K, K});
        after[i] = subtrees->changes(by_colour, i == 1);
      }
      return Potentials{after[0], after.size() > 1 ? after[1] : Tensor()};
    };
  }
  const auto of_rows = [subtrees = subtrees_, changes_in, count](const std::vector<Tensor>& in) {
    const auto& copies = subtrees->forest;
    const auto change = changes_in(in);
    auto [unary, pairs] = subtrees->marginals({in[1], in[2]});
    // Below the roots, the conditionals hold the distribution.
    unary = unary.slice(0, 0, copies.roots()).unsqueeze(2) + change.unary.slice(0, 0, copies.roots());
    if (pairs.defined()) {
      unary = torch::cat({unary, change.unary.slice(0, copies.roots())});
      pairs = change.pairs.defined() ? pairs.unsqueeze(3) + change.pairs : pairs.unsqueeze(3);
    }
    const auto by_tree = log_mass_by_tree(copies, {unary, pairs});
    return added_by_index(by_tree.new_zeros({count, by_tree.size(1), by_tree.size(2)}), 0,
                          table_on(subtrees->owners, unary.device()).slice(0, 0, copies.roots()), by_tree);
  };
  const auto all = in_row_chunks(of_rows, inputs, has_slopes() ? 3 : 4, numbers).flatten(0, 1).t();
  return moves == 1 ? all : all * steps;
}

}  // namespace harmonium::detail
