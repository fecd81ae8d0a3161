// The energy is written in x, the indicators of the hidden units' states. Each of its terms then gives its
// share of the tables from a few settings of all units at once, however many units there are.
#include "derive/posterior/tree_plan.hpp"

#include <fmt/format.h>

#include "analysis/reach.hpp"
#include "derive/posterior/joint_plan.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

/// Values at several settings of one input, side by side.
class SideBySide {
 public:
  /// `settings` is [count, the input's width], in float64.
  SideBySide(Program& program, const Expr& input, const Tensor& settings)
      : program_(program), input_(input), count_(settings.size(0)) {
    known_[input.node] = pattern_of(program, settings);
  }

  Expr of(const Expr& x) {
    constexpr int64_t widest = 1 << 25;
    if (x.node == nullptr) return number(x.scale, count_ * x.width);
    if (count_ * x.width > widest)
      throw Obstacle(
          fmt::format("'{}' is too large to hold for each state of the hidden units", x.node->origin));
    if (!known_.contains(x.node)) known_[x.node] = find(*x.node);
    return x.scale * known_.at(x.node);
  }

 private:
  Index tiled(const Index& index, int64_t step) const {
    Index all;
    for (int64_t copy = 0; copy < count_; ++copy) {
      for (const auto column : index) all.push_back(column < 0 ? -1 : copy * step + column);
    }
    return all;
  }

  Expr find(const Node& node) {
    const auto moves = [&](const Node* x) { return (x->inputs & input_.node->inputs) != 0; };
    if (!moves(&node)) return program_.gather(&node, tiled(index_range(0, node.width), 0));
    program_.set_origin(node.origin);
    const auto* first = node.operands.front();
    const auto* linear = node.as<Linear>();
    if (const auto* picks = picks_of(node)) return program_.gather(of(first), tiled(*picks, first->width));
    if (linear != nullptr && linear->targets() != nullptr)
      return program_.scatter(of(first), tiled(*linear->targets(), node.width), count_ * node.width);
    if (node.op->role(node) == OpRole::product) return program_.project(of(first), node.operands[1]);
    std::vector<Expr> operands;
    if (node.as<Pointwise>() != nullptr) {
      for (const auto* operand : node.operands) operands.push_back(of(expr_of(operand)));
      return node.op->rebuild(program_, node, operands);
    }
    auto total = number(0, count_ * node.width);
    for (int64_t copy = 0; copy < count_; ++copy, operands.clear()) {
      for (const auto* x : node.operands)
        operands.push_back(moves(x) ? program_.gather(of(x), index_range(copy * x->width, x->width))
                                    : expr_of(x));
      total = program_.add(total, program_.scatter(node.op->rebuild(program_, node, operands),
                                                   index_range(copy * node.width, node.width), total.width));
    }
    return total;
  }

  Program& program_;
  Expr input_;
  int64_t count_;
  std::map<const Node*, Expr> known_;
};

class TablePlanner {
 public:
  TablePlanner(Program& program, const HiddenTree& tree)
      : program_(program),
        tree_(tree),
        forest_(tree.forest),
        states_(tree.states),
        x_(program.input(forest_.size() * states_)),
        reach_(x_, states_, false),
        tables_{{}, number(0, x_.width), number(0, forest_.edges() * states_ * states_)} {}

  TreeTables plan(Expr energy, const std::vector<Expr>& h) {
    for (size_t block = 0; block < h.size(); ++block) {
      const double low = low_state(tree_.layer[block].units);
      const auto high = program_.gather(x_, tree_.indicators_of(block));
      energy =
          program_.substitute(energy, h[block].node, program_.add((1 - low) * high, number(low, high.width)));
    }
    const auto [rest, weights] = summands_of(program_, -1 * energy, x_.node->inputs);
    tables_.rest = -1 * rest;
    Expr quadratic;
    for (const auto& [node, weight] : weights) {
      const auto term = program_.multiply(weight, node);
      const auto sets = reach_.of({node});
      size_t most_units = 0;
      for (const auto set : std::set(sets.begin(), sets.end()))
        most_units = std::max(most_units, reach_.units_in(set).size());
      if (node == x_.node) {
        add_unary(weight);
      } else if (most_units > 1 && beyond_degree(term, x_, 2) == nullptr) {
        quadratic = program_.add(quadratic, program_.sum(term));
      } else {
        add_by_columns(term, sets, most_units > 1);
      }
    }
    if (!quadratic.is_zero()) add_quadratic(quadratic);
    return tables_;
  }

 private:
  void add_unary(const Expr& x) { tables_.unary = program_.add(tables_.unary, x); }
  void add_pairs(const Expr& x) { tables_.pairs = program_.add(tables_.pairs, x); }
  int64_t pair_entry(int64_t child, int64_t s, int64_t t) const {
    return ((child - forest_.roots()) * states_ + s) * states_ + t;
  }

  /// `state_at(setting, place)` is −1 for a unit whose indicators are all zero.
  Tensor settings(int64_t count, const std::function<int64_t(int64_t, int64_t)>& state_at) const {
    auto all = torch::zeros({count, x_.width}, torch::kDouble);
    for (int64_t setting = 0; setting < count; ++setting) {
      for (int64_t place = 0; place < forest_.size(); ++place) {
        if (const auto state = std::min(state_at(setting, place), tree_.states_of[place] - 1); state >= 0)
          all.data_ptr<double>()[setting * x_.width + place * states_ + state] = 1;
      }
    }
    return all;
  }

  /// For a term whose columns each read one unit, or two neighbours. With the even depths in one state and
  /// the odd ones in another, each column shows one entry of a table.
  void add_by_columns(const Expr& term, const Reach::Sets& sets, bool has_pairs) {
    const auto count = has_pairs ? states_ * states_ : states_;
    const auto state_at = [&](int64_t setting, int64_t place) {
      return has_pairs && forest_.depths[place] % 2 == 1 ? setting / states_ : setting % states_;
    };
    const auto values = SideBySide(program_, x_, settings(count, state_at)).of(term);
    Index unary(values.width, -1), pairs = unary;
    for (int64_t j = 0; j < term.width; ++j) {
      auto places = reach_.units_in(sets[j]);
      if (places.empty()) places = {0};
      if (places.size() > 2 || (places.size() == 2 && forest_.parents[places[1]] != places[0]))
        throw Obstacle(fmt::format("'{}' hides which hidden units it joins", term.node->origin));
      for (int64_t setting = 0; setting < count; ++setting) {
        const auto s = state_at(setting, places.back()), t = state_at(setting, places.front());
        if (places.size() == 2) {
          pairs[setting * term.width + j] = pair_entry(places[1], s, t);
        } else if (!has_pairs || setting % (states_ + 1) == 0) {
          unary[setting * term.width + j] = places[0] * states_ + s;
        }
      }
    }
    add_unary(program_.scatter(values, unary, x_.width));
    if (has_pairs) add_pairs(program_.scatter(values, pairs, tables_.pairs.width));
  }

  /// For c + g·x + ½x′Hx. Where y has the units of every third depth in state t, Hy at a unit of the next
  /// depth is column t of the block that joins it to its parent, and at a unit of that depth itself, of its
  /// own block.
  void add_quadratic(const Expr& term) {
    const auto slope_of = [&](const Expr& value, const Expr& adjoint) {
      Adjoints adjoints;
      seed(program_, adjoints, value, adjoint);
      return differentiate(program_, adjoints, x_);
    };
    const auto at_zero = [&](const Expr& y) { return program_.substitute(y, x_.node, number(0, x_.width)); };
    const auto y = program_.input(x_.width), slope = slope_of(term, number(1, 1));
    tables_.rest = program_.add(tables_.rest, -1 * at_zero(term));
    add_unary(at_zero(slope));
    const auto state_at = [&](int64_t setting, int64_t place) {
      return forest_.depths[place] % 3 == setting / states_ ? setting % states_ : -1;
    };
    const auto products =
        SideBySide(program_, y, settings(3 * states_, state_at)).of(at_zero(slope_of(slope, y)));
    Index own, pairs;
    for (int64_t place = 0; place < forest_.size(); ++place) {
      const auto entry = [&](int64_t depth, int64_t s, int64_t t) {
        return (depth % 3 * states_ + t) * x_.width + place * states_ + s;
      };
      for (int64_t s = 0; s < states_; ++s) {
        own.push_back(entry(forest_.depths[place], s, s));
        for (int64_t t = 0; place >= forest_.roots() && t < states_; ++t)
          pairs.push_back(entry(forest_.depths[place] - 1, s, t));
      }
    }
    add_unary(0.5 * program_.gather(products, own));
    add_pairs(program_.gather(products, pairs));
  }

  Program& program_;
  const HiddenTree& tree_;
  const Forest& forest_;
  int64_t states_;
  Expr x_;
  Reach reach_;
  TreeTables tables_;
};

}  // namespace

TreeTables plan_tables(Program& program, const Expr& energy, const std::vector<Expr>& h,
                       const HiddenTree& tree) {
  return TablePlanner(program, tree).plan(energy, h);
}

}  // namespace harmonium::detail
