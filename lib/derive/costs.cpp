#include "derive/costs.hpp"

#include "capture/inspect.hpp"
#include "capture/provenance.hpp"
#include "derive/flips/moves.hpp"
#include "ir/ops/rules.hpp"
#include "model/layer.hpp"
#include "util/device.hpp"
#include "util/fail.hpp"
#include "util/thresholds.hpp"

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
  explicit ProgramCost(const Plan& plan) : plan_(plan) {}

  void add(const std::vector<Expr>& values) { roots_.insert(roots_.end(), values.begin(), values.end()); }
  void add(const Separation& separation) {
    for (const auto& block : separation.natural) add(block);
  }

  void add_flips(const FlipPlan& flips, bool on_cpu) {
    add({flips.quadratic.field, flips.quadratic.matrix});
    const auto columns = static_cast<double>(plan_.v.width);
    if (!flips.quadratic.matrix.is_zero())
      add_extra(2 * per_product * typical_rows * columns * columns, "two products by the couplings");
    for (const auto& summand : flips.summands) add_moved(summand);
    for (size_t i = 0; i < flips.hidden.size(); ++i) {
      const auto& [slopes, pattern, moved, offset] = flips.hidden[i];
      add(moved.values);
      add(slopes);
      if (moved.values.empty()) continue;
      if (slopes.empty() || (pattern && !on_cpu))
        add_moved(moved);
      else
        add_hidden_flips(flips.hidden[i], plan_.hidden_layer[i].units, on_cpu);
    }
  }

  Cost total() const {
    Work work = extra_;
    std::map<std::string, int64_t> plain;
    std::map<int64_t, int64_t, std::greater<>> batched;  // by height
    for (const auto* node : nodes_under(roots_)) {
      const auto effort = node->op->effort(*node);
      const double time = time_of(effort) * static_cast<double>(node->height);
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
  static double time_of(const Effort& effort) {
    return per_number * effort.numbers + per_product * effort.products;
  }

  void add_extra(double microseconds, const std::string& words) {
    extra_.once += microseconds;
    if (std::ranges::count(extra_words_, words) == 0) extra_words_.push_back(words);
  }

  void add_moved(const MovedPart& part) {
    add(part.values);
    double time = 4 * per_number * static_cast<double>(part.values.front().width + plan_.v.width);
    for (const auto* node : nodes_under(part.values))
      time += node->inputs == 0 ? 0 : time_of(node->op->effort(*node));
    const auto passes = part.colouring.count * plan_.visible_layer.front().units.states;
    add_extra(
        1.3 * typical_rows * static_cast<double>(passes) * time,
        fmt::format("one pass through part of the energy for each of {}",
                    part.colouring.plain() ? units_in(plan_.visible_layer) : counted(passes, "colour")));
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

std::optional<Cost> fast_cost(Quantity quantity, const Plan& plan, torch::Device device) {
  ProgramCost cost(plan);
  if (quantity == Quantity::visible_given) {
    if (!plan.visible().path) return std::nullopt;
    cost.add(*plan.visible().path);
  } else if (!plan.posterior().path) {
    return std::nullopt;
  }
  if (quantity == Quantity::free_energy) cost.add(std::vector{plan.posterior().required().free_energy});
  if (quantity == Quantity::flip_differences) {
    if (!plan.flips().path) return std::nullopt;
    cost.add_flips(plan.flips().path.value(), is_host(device));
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

std::map<Quantity, Cost> general_costs(const Model& model, const Record& record,
                                       const std::vector<Fit>& hidden, const std::vector<Fit>& visible,
                                       const Elimination* order) {
  const auto energy = work_of_energy(record);
  const auto units = static_cast<double>(width(model.visible_layer()));
  auto passes = 1 + passes_for(model.hidden_layer(), hidden);
  if (order != nullptr) {
    const auto groups = std::ssize(order->enumerated_groups());
    passes += groups < 2 ? 0 : order->degree < 0 ? groups : order->degree + 1;
    passes = order->states * (passes + (order->gaussians ? order->gaussians->size : 0));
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
