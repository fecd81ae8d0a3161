#include "derive/costs.hpp"

#include "model/layer.hpp"
#include "structure/inspect.hpp"
#include "structure/provenance.hpp"
#include "structure/rules.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

// In microseconds, with the backward pass.
constexpr double per_call = 20;
constexpr double per_number = 2e-3;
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
  for (const auto& operation : record.operations) {
    work.once += per_call;
    const auto form = rule_for(record, operation).form;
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
  explicit ProgramCost(int64_t visible_width) : visible_width_(visible_width) {}

  void add(const Expr& x) {
    if (x.node != nullptr) visit(*x.node);
  }

  void add(const Separation& separation) {
    for (const auto& block : separation.natural) {
      for (const auto& eta : block) add(eta);
    }
  }

  void add_extra(double microseconds, const std::string& words) {
    work_.once += microseconds;
    extras_.push_back(words);
  }

  Cost total() const {
    auto words = extras_;
    if (jacobians_ > 0)
      words.push_back(
          fmt::format("{} for each of {} units", counted(jacobians_, "more product"), visible_width_));
    if (products_ > 0 || words.empty())
      words.insert(words.begin(), products_ == 0 ? "elementwise work" : counted(products_, "matrix product"));
    return {work_.on(typical_rows), fmt::format("{}", fmt::join(words, ", and "))};
  }

 private:
  void visit(const Node& node) {
    if (!seen_.insert(&node).second || node.kind == Kind::input) return;
    for (const auto* operand : node.operands) visit(*operand);
    const auto columns = static_cast<double>(node.width);
    const auto given = node.operands.empty() ? 0 : static_cast<double>(node.operands[0]->width);
    // Autograd finds a derivative of an unknown function by running it again.
    const double repeats = node.kind == Kind::elementwise ? static_cast<double>(1 << node.index.size()) : 1;
    const bool indexed =
        (node.kind == Kind::gather || node.kind == Kind::scatter) && node.width > 1 && !is_range(node.index);
    double time = per_number * repeats * std::max(columns, given) * (indexed ? 3 : 1);
    if (node.kind == Kind::constant || node.kind == Kind::transpose) time = 0;
    if (node.kind == Kind::project) {
      time += per_product * given * columns;
      products_ += (node.inputs != 0 || node.height > 1) && node.width > 1 && given > 1 ? 1 : 0;
    }
    if (node.kind == Kind::chain_gram) time += time_of_chains(node);
    work_.once += per_call * repeats + (node.inputs == 0 ? time * static_cast<double>(node.height) : 0);
    work_.each_row += node.inputs == 0 ? 0 : time;
  }

  /// Each Jacobian has a row for every visible unit, and is made again in the backward pass.
  double time_of_chains(const Node& node) {
    const auto& x = node.operands;
    const bool square = std::equal(x.begin(), x.begin() + node.slot, x.begin() + node.slot, x.end());
    double time = 0;
    for (int64_t i = 1; i < (square ? node.slot : std::ssize(x)); i += 2) {
      const auto columns = static_cast<double>(x[i]->width);
      time += 2 * per_number * columns;
      work_.once += 6 * per_call;
      if (i == 1 || i == node.slot + 1) continue;
      time += per_product * static_cast<double>(x[i]->height) * columns;
      jacobians_ += x[i]->width > 1 ? 1 : 0;
    }
    return 1.3 * static_cast<double>(visible_width_) * time;
  }

  int64_t visible_width_;
  std::set<const Node*> seen_;
  Work work_;
  int64_t products_ = 0;
  int64_t jacobians_ = 0;
  std::vector<std::string> extras_;
};

/// The hidden units' part of the flips: each flip moves every hidden unit's input.
void add_hidden_flips(ProgramCost& cost, const Model& model, const FlipPlan& flips,
                      const std::vector<Fit>& hidden) {
  const auto& visible = model.visible_layer();
  int64_t fused = 0, unfused = 0;
  for (size_t i = 0; i < hidden.size(); ++i) {
    for (const auto& slope : flips.slopes[i]) cost.add(slope);
    if (std::ranges::all_of(flips.slopes[i], &Expr::is_zero)) continue;
    const auto& units = model.hidden_layer()[i].units;
    const bool has_kernel = units.discrete() && units.states == 1 && visible.front().units.states == 1 &&
                            model.tensor_options().device().is_cpu();
    (has_kernel ? fused : unfused) += units.width();
  }
  const auto pairs = static_cast<double>(typical_rows * width(visible));
  if (fused > 0)
    cost.add_extra(2 * per_product * pairs * static_cast<double>(fused), "a fused kernel for all flips");
  if (unfused > 0) {
    cost.add_extra(3 * per_number * pairs * static_cast<double>(unfused),
                   fmt::format("one pass over {} hidden units for each of {}", unfused, units_in(visible)));
  }
}

void add_fast_costs(std::map<Quantity, Costs>& costs, const Model& model, const Plan& plan,
                    const std::vector<Fit>& hidden) {
  const ProgramCost nothing(width(model.visible_layer()));
  if (plan.visible.path) {
    auto cost = nothing;
    cost.add(*plan.visible.path);
    costs[Quantity::visible_given].fast = cost.total();
  }
  if (!plan.hidden.path) return;
  auto natural = nothing;
  natural.add(*plan.hidden.path);
  auto marginal = natural;
  marginal.add(plan.hidden.path->rest);
  costs[Quantity::free_energy].fast = marginal.total();
  if (plan.flips.path) {
    auto cost = natural;
    cost.add(plan.flips.path->field);
    cost.add(plan.flips.path->quadratic);
    if (!plan.flips.path->quadratic.is_zero()) {
      const auto units = static_cast<double>(width(model.visible_layer()));
      cost.add_extra(2 * per_product * typical_rows * units * units, "two products by the couplings");
    }
    add_hidden_flips(cost, model, *plan.flips.path, hidden);
    costs[Quantity::flip_differences].fast = cost.total();
  }
  if (!plan.score.path) return;
  natural.add(plan.score.path->gradient);
  costs[Quantity::score].fast = natural.total();
  if (!plan.score_terms.path) return;
  natural.add(plan.score_terms.path->curvature);
  for (const auto& pair : plan.score_terms.path->pairs) natural.add(pair.gram);
  costs[Quantity::score_terms].fast = natural.total();
}

}  // namespace

std::string counted(int64_t count, const std::string& thing) {
  static const std::array words{"no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"};
  return fmt::format("{} {}{}", count < std::ssize(words) ? words.at(count) : std::to_string(count), thing,
                     count == 1             ? ""
                     : thing.ends_with('s') ? "es"
                                            : "s");
}

std::map<Quantity, Costs> estimate_costs(const Model& model, const Record& record, const Plan* plan,
                                         const std::vector<Fit>& hidden, const std::vector<Fit>& visible) {
  const auto energy = work_of_energy(record);
  const auto units = static_cast<double>(width(model.visible_layer()));
  const auto passes = 1 + passes_for(model.hidden_layer(), hidden);
  const auto whole = [&](int64_t count) -> Cost {
    return {static_cast<double>(count) * energy.on(typical_rows),
            counted(count, "pass") + " through the energy"};
  };
  // The pairs of a row and a unit go in chunks, which the backward pass computes again.
  const auto for_each_unit = [&](int64_t count, int order) -> Cost {
    const double numbers =
        typical_rows * units * static_cast<double>(numbers_per_row(record, record.values.front().shape[0]));
    const double chunks = std::ceil(numbers / (1 << (21 - order)));
    return {static_cast<double>(count) *
                (2 * energy.once +
                 (chunks > 1 ? 1.3 : 1) * (chunks * energy.once + typical_rows * units * energy.each_row)),
            fmt::format("{} through the energy for each of {}", counted(count, "pass"),
                        units_in(model.visible_layer()))};
  };
  std::map<Quantity, Costs> costs;
  costs[Quantity::free_energy].general = whole(passes);
  costs[Quantity::visible_given].general =
      whole(std::max<int64_t>(1, passes_for(model.visible_layer(), visible)));
  costs[Quantity::score].general = whole(2 * passes);
  costs[Quantity::score_terms].general = for_each_unit(4 * passes, 2);
  for (const auto& block : model.hidden_layer()) {
    // The variance takes a few operations for each pair of a one-hot unit's states.
    costs[Quantity::score_terms].general.microseconds +=
        8 * per_call * static_cast<double>(block.units.states * block.units.states);
  }
  costs[Quantity::flip_differences].general = for_each_unit(passes, 0);
  if (plan != nullptr) add_fast_costs(costs, model, *plan, hidden);
  return costs;
}

}  // namespace harmonium::detail
