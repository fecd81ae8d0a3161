#include "derive/costs.hpp"

#include "capture/inspect.hpp"
#include "capture/provenance.hpp"
#include "compile/schedule.hpp"
#include "derive/flips/moves.hpp"
#include "derive/posterior/tree_terms.hpp"
#include "ir/ops/rules.hpp"
#include "model/layer.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

// In microseconds, with the backward pass.
constexpr double per_call = 15;
constexpr double per_number = 1e-3;
constexpr double per_product = 6e-5;  // one multiplication and addition in a matrix product

/// Work that a batch needs once, and work that each of its rows needs.
struct Work {
  double once = 0;
  double each_row = 0;

  double on(double rows) const { return once + rows * each_row; }
};

Work work_of_energy(const Record& record) {
  const Provenance provenance(record, record);
  const auto rows = static_cast<double>(record.values.front().shape[0]);
  const auto entries = [&](size_t id) {
    return static_cast<double>(c10::multiply_integers(record.values[id].shape));
  };
  Work work;
  const auto needed = needed_operations(record);
  for (size_t i = 0; i < needed.size(); ++i) {
    const auto& operation = record.operations[i];
    const auto form = rule_for(record, operation).form;
    if (!needed[i]) continue;
    work.once += per_call * (form == Form::view ? 0.3 : 0.8);
    if (operation.outputs.empty() || form == Form::view) continue;
    const auto output = operation.outputs.front();
    const auto operands = operands_of(operation);
    double time = per_number * entries(output);
    if (form == Form::product) {
      time += per_product * entries(output) *
              static_cast<double>(record.values[operands[operands.size() - 2]].shape.back());
    } else if (form == Form::convolution) {
      time += 4 * per_product * entries(output) * entries(operands[1]) /
              static_cast<double>(record.values[output].shape[1]);
    } else if (!operands.empty()) {
      time = per_number * std::max(entries(output), entries(operands.front()));
    }
    const bool by_row = provenance.follows(output, Provenance::visible | Provenance::hidden);
    (by_row ? work.each_row : work.once) += by_row ? time / rows : time;
  }
  return work;
}

/// The evaluations of the energy that give a layer's natural parameters; one by autograd counts twice.
int64_t passes_for(const Layer& layer, const std::vector<Fit>& fits) {
  int64_t by_differences = 0, points = 0;
  for (size_t i = 0; i < fits.size(); ++i) {
    if (fits[i].by_differences) {
      by_differences += 1 + layer[i].units.width();
    } else {
      points = std::max<int64_t>(points, std::ssize(fits[i].family->probe_points()));
    }
  }
  return by_differences + 2 * points;
}

std::string units_in(const Layer& layer) {
  const auto units = uniform_discrete_units(layer);
  return fmt::format("{} {}", width(layer), units && units->states > 1 ? "states" : "units");
}

/// The work in the nodes that some values need.
class ProgramCost {
 public:
  explicit ProgramCost(const Plan& plan) : plan_(plan) {}

  void add(const std::vector<Expr>& values) { roots_.insert(roots_.end(), values.begin(), values.end()); }
  void add(const Separation& separation) {
    for (const auto& block : separation.natural) add(block);
  }

  void add_quadratic(const Quadratic& quadratic) {
    add({quadratic.field, quadratic.matrix});
    const auto columns = static_cast<double>(plan_.v.width);
    if (!quadratic.matrix.is_zero())
      add_extra((2 * per_product * typical_rows + 3 * per_number) * columns * columns,
                "two products by the couplings");
  }

  void add_hidden(const HiddenFlips& flips, const Units& units) {
    const auto& [slopes, pattern, moved, offset] = flips;
    add(moved.values);
    add(slopes);
    if (moved.values.empty()) return;
    if (slopes.empty() || (pattern && !plan_.on_host))
      add_moved(moved);
    else
      add_hidden_flips(flips, units, plan_.on_host);
  }

  void add_tree(const TreeMoves& moves) {
    add(moves.needed());
    if (moves.subtrees() == nullptr) return;
    const auto states = plan_.tree->states, targets = plan_.visible_layer.front().units.states;
    const auto pass = [&](const Forest& forest, int64_t rows) {
      return 8 * per_call * static_cast<double>(forest.levels.size()) +
             5 * per_number * static_cast<double>(rows * (forest.size() + forest.edges() * states) * states);
    };
    const auto& copies = moves.subtrees()->forest;
    const double fused =
        per_number * static_cast<double>(typical_rows * (copies.size() + copies.edges() * states) * states);
    add_extra(2 * pass(plan_.tree->forest, typical_rows) +
                  (moves.suits_kernel() && plan_.on_host ? fused : pass(copies, typical_rows * targets)),
              copies.edges() == 0 ? "the marginals along the hidden tree"
                                  : "a pass over the hidden units that each flip reaches");
    if (!moves.has_slopes()) add_moved({moves.needed(), moves.subtrees()->colouring, {}});
  }

  void add_moved(const MovedPart& part) {
    add(part.values);
    constexpr int64_t typical_degree = 10;
    if (part.ridge && plan_.on_host &&
        plan_.v.width >= typical_degree * threshold(Threshold::units_for_each_degree)) {
      const auto terms = static_cast<double>(typical_degree * typical_rows * part.ridge->input->width);
      return add_extra(terms * (per_product * static_cast<double>(plan_.v.width) + 10 * per_number),
                       "about ten products for all flips, by interpolation");
    }
    if (part.changes) {
      add(std::vector{*part.changes});
      if (part.by_gradient) add_extra(0, "one gradient for all flips");
      if (std::ranges::any_of(nodes_under({*part.changes}), &Node::is_batched))
        add_extra(0, "one pass through what follows the first linear map for each of " +
                         units_in(plan_.visible_layer));
      return;
    }
    double time = 4 * per_number * static_cast<double>(part.values.front().width + plan_.v.width);
    for (const auto* node : nodes_under(part.values)) time += node->inputs == 0 ? 0 : time_of(*node, false);
    const auto passes = part.colouring.count * plan_.visible_layer.front().units.states;
    add_extra(
        1.3 * typical_rows * static_cast<double>(passes) * time,
        fmt::format("one pass through part of the energy for each of {}",
                    part.colouring.plain() ? units_in(plan_.visible_layer) : counted(passes, "colour")));
  }

  Cost total(const Replacements& replacements = {}) const {
    Work work = extra_;
    std::map<std::string, int64_t> plain;
    std::map<int64_t, int64_t, std::greater<>> batched;  // by height
    Program compiled;
    Rewriter rewrite(compiled, replacements, plan_.on_host);
    std::vector<Expr> roots;
    for (const auto& root : roots_) {
      if (root.node != nullptr) roots.emplace_back(rewrite(root.node));
    }
    for (const auto* node : nodes_under(roots)) {
      const auto effort = node->op->effort(*node);
      const double time = time_of(*node, true) * static_cast<double>(node->height);
      work.once += per_call * effort.calls + (node->inputs == 0 ? time : 0);
      // A batched tangent is made again in the backward pass.
      work.each_row += node->inputs == 0 ? 0 : (node->is_batched() ? 1.3 : 1) * time;
      if (effort.name != nullptr) ++(node->is_batched() ? batched[node->height] : plain[effort.name]);
    }
    std::vector<std::string> words;
    for (const auto& [name, count] : plain) words.push_back(counted(count, name));
    words.insert(words.end(), extra_words_.begin(), extra_words_.end());
    for (const auto& [height, count] : batched) {
      words.push_back(fmt::format("{} for each of {} {}", counted(count, "more product"), height,
                                  height == plan_.v.width ? "units" : "directions"));
    }
    return {work.on(typical_rows),
            words.empty() ? "elementwise work" : fmt::format("{}", fmt::join(words, ", and "))};
  }

 private:
  /// For one row and one direction. A tape fuses pointwise nodes, and takes views at no cost.
  static double time_of(const Node& node, bool in_tape) {
    const auto effort = node.op->effort(node);
    const auto role = node.op->role(node);
    const bool fused = role == OpRole::pointwise || role == OpRole::sum;
    if (role == OpRole::call && node.as<Pointwise>() != nullptr) return 4 * per_number * effort.numbers;
    const double share = !in_tape                                       ? 1
                         : is_view(role)                                ? 0
                         : !fused                                       ? 1
                         : role == OpRole::pointwise && is_costly(node) ? 1.2
                                                                        : 0.4;
    return share * per_number * effort.numbers + per_product * effort.products;
  }

  void add_extra(double microseconds, const std::string& words) {
    extra_.once += microseconds;
    if (std::ranges::count(extra_words_, words) == 0) extra_words_.push_back(words);
  }

  /// Each flip moves the input of every hidden unit that it reaches.
  void add_hidden_flips(const HiddenFlips& flips, const Units& units, bool on_cpu) {
    const auto states = plan_.visible_layer.front().units.states;
    const auto moving = std::ranges::count_if(flips.slopes, std::not_fn(&Expr::is_zero));
    const auto reached = flips.pattern ? flips.moved.colouring.count : plan_.v.width;
    const auto pairs = static_cast<double>(typical_rows * reached * units.width());
    if (on_cpu && units.discrete() && states == 1) {
      add_extra((units.states == 1 ? 2 * per_product : per_number) * pairs,
                units.states == 1 ? "a fused kernel for all flips" : "a batched product for all flips");
    } else if (on_cpu && moving == 1 && units.states == 1 &&
               states <= threshold(Threshold::most_interpolated_states)) {
      add_extra(10 * per_product * pairs * static_cast<double>(states),
                "about ten products for all flips, by interpolation");
    } else {
      add_extra(3 * per_number * pairs, fmt::format("one pass over {} hidden units for each of {}",
                                                    units.width(), units_in(plan_.visible_layer)));
    }
  }

  const Plan& plan_;
  std::vector<Expr> roots_;
  Work extra_;
  std::vector<std::string> extra_words_;
};

}  // namespace

std::string counted(int64_t count, const std::string& thing) {
  static const std::array words{"no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"};
  return fmt::format("{} {}{}", count < std::ssize(words) ? words.at(count) : std::to_string(count), thing,
                     count == 1             ? ""
                     : thing.ends_with('s') ? "es"
                                            : "s");
}

std::optional<Cost> fast_cost(Quantity quantity, const Plan& plan) {
  ProgramCost cost(plan);
  if (quantity == Quantity::visible_given) {
    if (!plan.visible().path) return std::nullopt;
    cost.add(*plan.visible().path);
  } else if (!plan.posterior().path && (!plan.tree || quantity != Quantity::flip_differences)) {
    return std::nullopt;
  }
  if (quantity == Quantity::free_energy) cost.add(std::vector{plan.posterior().required().free_energy});
  if (quantity == Quantity::flip_differences) {
    if (!plan.flips().path) return std::nullopt;
    const auto& flips = plan.flips().required();
    cost.add_quadratic(flips.quadratic);
    for (const auto& summand : flips.summands) cost.add_moved(summand);
    if (plan.tree) cost.add_tree(plan.tree_moves(plan.flipped_block(false)).required());
    for (size_t i = 0; i < flips.hidden.size(); ++i)
      cost.add_hidden(flips.hidden[i], plan.hidden_layer[i].units);
  }
  if (quantity == Quantity::score) {
    if (!plan.gradient().path) return std::nullopt;
    cost.add(std::vector{plan.gradient().required()});
  }
  if (quantity == Quantity::score_terms) {
    if (!plan.score_terms().path) return std::nullopt;
    const auto& terms = plan.score_terms().required();
    cost.add(std::vector{terms.error, terms.variance, terms.curvature});
  }
  return cost.total();
}

Cost cost_of_values(const Plan& plan, const std::vector<Expr>& values, const Replacements& replacements) {
  ProgramCost cost(plan);
  cost.add(values);
  return cost.total(replacements);
}

Cost cost_of_flips(const Plan& plan, const Quadratic& quadratic) {
  ProgramCost cost(plan);
  cost.add_quadratic(quadratic);
  return cost.total();
}

Cost cost_of_flips(const Plan& plan, const TreeMoves& moves) {
  ProgramCost cost(plan);
  cost.add_tree(moves);
  return cost.total();
}

Cost cost_of_flips(const Plan& plan, const MovedPart& summand) {
  ProgramCost cost(plan);
  cost.add_moved(summand);
  return cost.total();
}

Cost cost_of_flips(const Plan& plan, const HiddenFlips& flips, const Units& units, bool in_logarithms) {
  ProgramCost cost(plan);
  cost.add_hidden(flips, units);
  auto total = cost.total();
  if (in_logarithms)
    total.microseconds += 2.5 * per_number * static_cast<double>(typical_rows * plan.v.width * units.width());
  return total;
}

StepOverhead overhead_of_step(const Record& record) {
  const auto work = work_of_energy(record);
  constexpr double of_any_gradient = 100;
  return {of_any_gradient + work.on(typical_rows), work_around_terms + work.once};
}

std::string cost_of_moves(const Plan& plan, const Layer& blocks) {
  std::string words = "one matrix product, and the hidden units' change for each move";
  if (plan.moves().required().others.empty()) return words;
  ProgramCost others(plan);
  for (const auto& block : blocks) {
    if (has_steps(block.units)) others.add(std::vector{plan.other_moves(block).required().changes});
  }
  return words + "; for the other terms, " + others.total().words;
}

std::map<Quantity, Cost> general_costs(const Model& model, const Record& record,
                                       const std::vector<Fit>& hidden, const std::vector<Fit>& visible,
                                       const Elimination* order, const HiddenTree* tree) {
  const auto energy = work_of_energy(record);
  const auto units = static_cast<double>(width(model.visible_layer()));
  auto passes = 1 + passes_for(model.hidden_layer(), hidden);
  if (order != nullptr) {
    const auto groups = std::ssize(order->enumerated_groups());
    passes += groups < 2 ? 0 : order->degree < 0 ? groups : order->degree + 1;
    passes = order->states * (passes + (order->gaussians ? order->gaussians->size : 0));
  } else if (tree != nullptr) {
    passes = evaluations_for(*tree);
  }
  const auto whole = [&](int64_t count) -> Cost {
    return {static_cast<double>(count) * energy.on(typical_rows),
            counted(count, "pass") + " through the energy"};
  };
  // The pairs of a row and a unit go in chunks, which the backward pass computes again.
  const auto for_each_unit = [&](int64_t count, int derivatives) -> Cost {
    const double numbers =
        typical_rows * units * static_cast<double>(numbers_per_row(record, record.values.front().shape[0]));
    const double chunks = std::ceil(numbers / (1 << (21 - derivatives)));
    return {static_cast<double>(count) *
                (2 * energy.once +
                 (chunks > 1 ? 1.3 : 1) * (chunks * energy.once + typical_rows * units * energy.each_row)),
            fmt::format("{} through the energy for each of {}", counted(count, "pass"),
                        units_in(model.visible_layer()))};
  };
  std::map<Quantity, Cost> costs;
  costs[Quantity::free_energy] = whole(passes);
  costs[Quantity::visible_given] = whole(std::max<int64_t>(1, passes_for(model.visible_layer(), visible)));
  costs[Quantity::score] = whole(2 * passes);
  costs[Quantity::score_terms] = for_each_unit(4 * passes, 2);
  for (const auto& block : model.hidden_layer()) {
    // The variance takes a few operations for each pair of a one-hot unit's states.
    costs[Quantity::score_terms].microseconds +=
        8 * per_call * static_cast<double>(block.units.states * block.units.states);
  }
  costs[Quantity::flip_differences] = for_each_unit(passes, 0);
  return costs;
}

}  // namespace harmonium::detail
