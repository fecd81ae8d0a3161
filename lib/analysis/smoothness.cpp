#include "analysis/smoothness.hpp"

#include "analysis/interpreter.hpp"
#include "analysis/quadratic_form.hpp"
#include "analysis/rearranged.hpp"
#include "analysis/singularities.hpp"
#include "capture/rearrange.hpp"
#include "families/registry.hpp"
#include "ir/selection.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

Interval range_of_units(const Units& units) {
  if (has_domain(units)) return {domain_of(units).range(units).first, domain_of(units).range(units).second};
  const auto& support = support_of(units);
  return {is_positive(units) ? Interval::tiny : support.low, count_limit(units).value_or(support.high)};
}

struct Bounds {
  Interval range;
  /// The value is also `coefficient` × the product of these values to these powers, which shows that ½u·u is
  /// not negative.
  std::map<size_t, double> factors{};
  Interval coefficient = range;

  bool follows_v = false;
  Singularities singular{};
  std::string cut{};
  bool unsettled = false;
  /// Where the entries differ in kind, as the columns of a mixed layer do: each one's place in
  /// `RangeAnalysis::kinds_`.
  std::optional<Dependence> entries{};

  /// Takes on the other's history.
  void inherit(const Bounds& from) {
    follows_v = follows_v || from.follows_v;
    unsettled = unsettled || from.unsettled;
    if (cut.empty()) cut = from.cut;
    singular.inherit(from.singular);
  }
};

/// Of a zero that a constant fills in some entries. It is too low to flatten any kink.
constexpr double least_order = 1e-9;

class RangeAnalysis : public Interpreter<Bounds> {
 public:
  RangeAnalysis(const Provenance& provenance, unsigned trusted, const Model& model)
      : Interpreter(provenance),
        twins(first_twins(record_)),
        trusted_(trusted),
        producers_(producers_of(record_)),
        forms_(provenance, trusted, twins),
        next_key_(record_.values.size()) {
    std::vector<Tensor> labels;
    for (const auto& block : model.visible_layer()) {
      labels.push_back(torch::full({block.units.width()}, std::ssize(kinds_)));
      kinds_.push_back({.range = range_of_units(block.units), .follows_v = is_scored(model, block)});
    }
    inputs_.push_back(
        of_entries(Dependence::labelled(torch::cat(labels).expand(record_.values.front().shape), {0, 1})));
    for (const auto& block : model.hidden_layer()) inputs_.push_back({range_of_units(block.units)});
    ranges.resize(record_.values.size());
  }

  std::vector<size_t> twins;
  std::vector<Interval> ranges;

 private:
  std::optional<Bounds> settled(size_t id) override {
    if (id < inputs_.size()) return inputs_[id];
    const auto contents = provenance_.contents(id, trusted_);
    if (!contents.defined() && record_.values[id].number == Record::Number::varying) {
      const auto now = record_.values[id].tensor.item<double>();  // Only its sign is sure to last.
      return Bounds{now > 0   ? Interval::positive()
                    : now < 0 ? Interval{-HUGE_VAL, -Interval::tiny}
                              : Interval{0, 0}};
    }
    if (contents.defined() && contents.numel() > 0 && !contents.is_complex()) {
      const auto [low, high] = without_repeats(contents).aminmax();
      const Interval range{low.item<double>(), high.item<double>()};
      return Bounds{range.low <= range.high ? range : Interval()};
    }
    return record_.values[id].origin == Record::Origin::computed ? std::nullopt : std::optional(Bounds{});
  }

  /// What holds for all of these labelled entries.
  Bounds of_entries(const Dependence& entries) const {
    const auto labels =
        index_from(std::get<0>(at::_unique(entries.marks.at(Dependence::Mark::highest).to(torch::kLong))));
    Bounds all{kinds_[labels.front() - 1].range};
    for (const auto label : labels) {
      all.range = all.coefficient = hull(all.range, kinds_[label - 1].range);
      all.inherit(kinds_[label - 1]);
    }
    if (labels.size() > 1) all.entries = entries;
    return all;
  }

  /// The result of a view or a move whose operands' entries differ in kind; empty for any other.
  std::optional<Bounds> sorted_by_kind(size_t output) {
    std::vector<Bounds> parts;
    for (size_t position = 0; position < operation_->inputs.size(); ++position) {
      for (const auto id : operation_->inputs[position]) {
        if (!is_index(*operation_, position)) parts.push_back(read(id));
        if (is_index(*operation_, position) && !provenance_.contents(id, trusted_).defined())
          return std::nullopt;
      }
    }
    const bool differ = std::ranges::any_of(parts, [&](const Bounds& x) {
      return x.entries || (is(Trait::joins) && (x.follows_v != parts[0].follows_v ||
                                                (x.range.low > 0) != (parts[0].range.low > 0)));
    });
    if (!differ || is(Trait::rereads)) return std::nullopt;
    const auto entries_of = [&](size_t id) {
      auto x = read(id);
      if (x.entries) return *x.entries;
      kinds_.push_back(x);
      return Dependence::labelled(torch::full({}, std::ssize(kinds_) - 1).expand(record_.values[id].shape),
                                  {0, 1});
    };
    const Rearranged step{record_, *operation_, output,
                          [&](size_t id) { return provenance_.contents(id, trusted_); }};
    const auto found = is(Trait::clones)           ? entries_of(operation_->inputs[0].front())
                       : rule_->form == Form::view ? through_view(step, entries_of)
                       : rule_->form == Form::move ? through_move(step, entries_of)
                                                   : std::nullopt;
    if (!found || !found->depends() || !found->marks.at(Dependence::Mark::highest).all().item<bool>())
      return std::nullopt;
    return of_entries(*found);
  }

  /// Autograd's view of a value shows whether it came from a custom function, or was cut off from v.
  Bounds read(size_t id) override {
    auto x = Interpreter::read(id);
    ranges[id] = ranges[twins[id]] = x.range;
    if (x.factors.empty()) {
      x.factors = {{twins[id], 1}};
      x.coefficient = {1, 1};
    }
    // A smooth value that touches zero without crossing it does so as a square would.
    if (x.follows_v && x.singular.zeros.empty() && x.range.holds_zero()) {
      const bool crosses = x.range.low < 0 && x.range.high > 0;
      x.singular.zeros[twins[id]] = {twins[id], crosses || !x.singular.kinks.empty() ? 1.0 : 2.0,
                                     crosses && provenance_.follows(id, Provenance::parameter)};
    }
    const auto& value = record_.values[id];
    const auto* producer = producers_[id];
    if (producer == nullptr || !value.tracked || !value.tensor.is_floating_point()) return x;
    if (*value.tracked && !producer->tracks_gradient) {
      // Only the function's own steps are excused: it may well compute something smooth from abs and where.
      const auto before = entering(*producer);
      x.singular = before.singular;
      x.cut = before.cut;
      x.unsettled = x.unsettled || x.follows_v;
    } else if (!*value.tracked && x.follows_v && x.cut.empty() && !flat_.contains(id)) {
      x.cut = has(*producer, Trait::detaches) || has(*producer, Trait::rereads) ? "detach" : "NoGradGuard";
      const auto& source = has(*producer, Trait::detaches) ? producer_of_operand(*producer) : *producer;
      if (has(source, Trait::maximum)) facts_[id] = x = as_shift(x, source, id);
    }
    return x;
  }

  /// Subtracting a detached maximum is a common way to keep exp in range. It changes no slope if it cancels,
  /// which the data can show.
  Bounds as_shift(Bounds x, const Operation& maximum, size_t id) {
    const auto before = Interpreter::read(operands_of(maximum).front());
    x.singular = before.singular;
    x.singular.zeros.clear();
    x.cut.clear();
    x.unsettled = true;
    flat_.insert(id);
    return x;
  }

  const Operation& producer_of_operand(const Operation& operation) const {
    const auto* producer = producers_[operands_of(operation).front()];
    return *(producer == nullptr ? &operation : producer);
  }

  /// The history of whatever entered the stretch without gradients that ends with this operation.
  Bounds entering(const Operation& last) {
    Bounds all;
    std::set<const Operation*> open{&last};
    while (!open.empty()) {
      for (const auto id : operands_of(*open.extract(std::prev(open.end())).value())) {
        if (producers_[id] != nullptr && !producers_[id]->tracks_gradient && !record_.values[id].tracked) {
          open.insert(producers_[id]);
        } else {
          all.inherit(read(id));
        }
      }
    }
    return all;
  }

  Bounds finished(Bounds x, size_t output) override {
    const auto operands = operands_of(*operation_);
    const bool all_flat = std::ranges::all_of(operands, [&](size_t id) {
      return flat_.contains(id) || !provenance_.follows(id, Provenance::visible) ||
             !record_.values[id].tensor.is_floating_point();
    });
    if (rule_->slope == Slope::flat || all_flat || !record_.values[output].tensor.is_floating_point()) {
      flat_.insert(output);
      x.cut.clear();
    } else if (is(Trait::maximum) && !x.cut.empty()) {
      x = as_shift(x, *operation_, output);
    }
    if ((output != operation_->outputs.front() && rule_->form != Form::view) ||
        record_.values[output].tensor.is_complex()) {
      x.range = x.coefficient = {};
      x.factors.clear();
    }
    if (x.range.low < 0 && forms_.is_not_negative(*operation_)) x.range.low = x.coefficient.low = 0;
    if (!x.range.holds_zero())
      std::erase_if(x.singular.zeros, [](const auto& zero) { return zero.second.order > 0; });
    const auto form = rule_->form;
    if (form != Form::arithmetic && form != Form::function && form != Form::choice && form != Form::copy) {
      x.singular.rekey([&](size_t key) {
        const auto [entry, added] = keys_.try_emplace({twins[output], key}, next_key_);
        next_key_ += added ? 1 : 0;
        return entry->second;
      });
    }
    return x;
  }

  static Bounds joined(const Interval& range, const Bounds& a, const Bounds& b) {
    Bounds result{range};
    result.inherit(a);
    result.inherit(b);
    return result;
  }

  Bounds number(double value) override { return {{value, value}}; }

  Bounds add(const Bounds& a, const Bounds& b) override {
    auto sum = joined(a.range + b.range, a, b);
    // As where an identity matrix keeps the distances of points from themselves off zero.
    if (a.follows_v != b.follows_v && a.range.low >= 0 && b.range.low >= 0)
      keep_some_zeros(sum, a.follows_v ? a : b);
    return sum;
  }

  static void keep_some_zeros(Bounds& result, const Bounds& x) {
    for (auto [key, zero] : x.singular.zeros) {
      zero.order = std::copysign(least_order, zero.order);
      result.singular.zeros[key] = zero;
    }
  }

  Bounds multiply(const Bounds& a, const Bounds& b) override {
    if (a.follows_v && a.factors.size() == 1 && a.factors == b.factors && is(Trait::multiplies) &&
        twins[operation_->inputs[0].front()] == twins[operation_->inputs[1].front()])
      return power(a, 2);
    auto product = joined(a.range * b.range, a, b);
    product.singular = a.singular;
    product.singular.multiply_by(operation_->name, b.singular);
    product.factors = a.factors;
    for (const auto& [id, exponent] : b.factors) product.factors[id] += exponent;
    product.coefficient = a.coefficient * b.coefficient;
    auto range = product.coefficient;
    for (const auto& [id, exponent] : product.factors) range = range * raised(ranges[id], exponent);
    product.range = overlap(range, product.range);
    return product;
  }

  Bounds power(const Bounds& x, double exponent) override {
    auto result = joined(raised(x.range, exponent), x, x);
    const bool whole = exponent == std::round(exponent);
    if (whole && exponent > 0) {
      for (const auto& [id, own] : x.factors) result.factors[id] = own * exponent;
      result.coefficient = raised(x.coefficient, exponent);
    }
    result.singular = x.singular;
    if (x.follows_v && !whole && x.range.low < 0) {
      reaches_edge(result, "reach zero");
    } else {
      result.singular.raise(operation_->name, exponent);
    }
    return result;
  }

  std::string reaching(const char* edge) const {
    return fmt::format("'{}' on a path from v has an argument that can {}", operation_->name, edge);
  }

  void reaches_edge(Bounds& x, const char* edge) const { x.singular.add_roughness(reaching(edge), true); }

  Bounds contract(size_t first) override {
    auto a = argument(first), b = argument(first + 1);
    a.factors = b.factors = {};
    a.coefficient = a.range;
    b.coefficient = b.range;
    const auto inner = is(Trait::outer_product) ? 1 : static_cast<double>(shape_of_argument(first).back());
    return joined(a.range * b.range * Interval{inner, inner}, a, b);
  }

  /// The hull of the data that a view, a move or a choice can deliver.
  Interval moved() {
    std::optional<Interval> all;
    const auto take = [&](const Interval& range) { all = all ? hull(*all, range) : range; };
    const auto operands = operands_of(*operation_);
    for (size_t position = 0; position < operation_->inputs.size(); ++position) {
      for (const auto id : operation_->inputs[position]) {
        if (!is_index(*operation_, position) && std::ranges::count(operands, id) > 0) take(read(id).range);
      }
    }
    if (const auto value = operation_->number("value")) take({*value, *value});
    if (is(Trait::pads_with_zeros)) take({0, 0});
    return all.value_or(Interval());
  }

  /// For a sum whose rule gives no range: each entry adds from one to all of the operand's, with weights that
  /// sum to at least one over their count.
  Interval summed(size_t output, const Interval& x) const {
    const auto entries = static_cast<double>(c10::multiply_integers(shape_of_argument(0)));
    const auto sums = std::max<int64_t>(1, c10::multiply_integers(record_.values[output].shape));
    const double count = entries / static_cast<double>(sums);
    return x * (is(Trait::total) ? Interval{count, count} : Interval{1 / entries, entries});
  }

  Interval range_by_form(size_t output, const Rule::Ranges& x) {
    switch (rule_->form) {
      case Form::fresh:
        if (const auto value = uniform_value(*operation_)) return {*value, *value};
        return {};
      case Form::view:
      case Form::copy:
      case Form::move:
      case Form::choice:
        return moved();
      case Form::sum:
        return summed(output, x[0]);
      case Form::accumulate:
        return x[0] + read(operands_of(*operation_).back()).range * Interval::not_negative() *
                          number(operation_->number("alpha").value_or(1)).range;
      case Form::convolution:
        return argument(0).range * argument(1).range *
                   Interval{1, static_cast<double>(c10::multiply_integers(shape_of_argument(1)))} +
               (operation_->inputs[2].empty() ? number(0) : argument(2)).range;
      default:
        return {};
    }
  }

  /// Where the result vanishes with an operand, gives it that operand's zeros.
  void carry_zeros(Bounds& result, const std::vector<size_t>& operands) {
    std::vector<Bounds> moving;
    for (const auto id : operands) {
      if (read(id).follows_v) moving.push_back(read(id));
    }
    if (moving.size() != 1) return;
    const auto& x = moving.front();
    const auto form = rule_->form;
    // A part of a value with nothing singular about it is a site of its own.
    const bool plain = x.singular.kinks.empty() && x.singular.poles.empty() && x.range.low < 0;
    if (form == Form::copy || (!plain && (form == Form::view || (form == Form::move && !is(Trait::joins))))) {
      result.singular.zeros = x.singular.zeros;
    } else if (form == Form::choice && !plain) {
      keep_some_zeros(result, x);
    } else if (is(Trait::total) && x.range.low >= 0 && x.singular.kinks.empty() && x.singular.poles.empty()) {
      result.singular.zeros = x.singular.zeros;
      for (auto& [key, zero] : result.singular.zeros)
        zero.moves = false;  // Several squares vanish only at points.
    }
  }

  /// Handles a function whose only singularity lies where its first operand is zero, and says whether it is
  /// one.
  bool is_singular_at_zero(Bounds& result, const Rule::Ranges& given) {
    const auto& name = operation_->name;
    const auto x = argument(0);
    const auto bounds = c10::ArrayRef(given).slice(1);
    const bool clamps_at_zero =
        is(Trait::clamps) && bounds.size() == 1 && bounds[0].low == 0 && bounds[0].high == 0;
    const double order = operation_->number("ord").value_or(operation_->number("p").value_or(2));
    const bool length = is(Trait::norm) && order > 0 && std::fmod(order, 2) == 0;
    const bool logarithm = is(Trait::logarithm) && x.range.low == 0;
    const bool rectifier = is(Trait::rectifies) || clamps_at_zero;
    if (!x.follows_v || (x.singular.zeros.empty() && !rectifier) ||
        !(is(Trait::absolute) || is(Trait::leaks) || rectifier || length || logarithm))
      return false;
    result.singular = x.singular;
    if (logarithm) {
      result.singular.take_logarithm(name);
      return true;
    }
    result.singular.hide_poles(name);
    for (auto& [key, zero] : result.singular.zeros) zero.moves = zero.moves && !length;
    result.singular.bend_at_zero(reaching("reach a kink"), is(Trait::absolute) || length, rectifier);
    return true;
  }

  Bounds other(size_t output) override {
    const auto form = rule_->form;
    if (form == Form::view || form == Form::move || is(Trait::clones)) {
      if (const auto sorted = sorted_by_kind(output)) return *sorted;
    }
    Bounds result;
    Rule::Ranges given;
    const auto operands = operands_of(*operation_);
    for (const auto id : operands) result.inherit(read(id));
    for (size_t position = 0; position < operation_->arguments.size(); ++position) {
      const auto& ids = operation_->inputs[position];
      if (ids.empty() ? operation_->arguments[position].isScalar()
                      : std::ranges::count(operands, ids.front()) > 0)
        given.push_back(argument(position).range);
    }
    result.range = result.coefficient =
        rule_->range ? rule_->range(*operation_, given) : range_by_form(output, given);
    if (!result.follows_v) return result;
    const bool smooth = rule_->slope == Slope::smooth && (!rule_->safe || rule_->safe(*operation_, given));
    if (rule_->slope != Slope::unsettled && !smooth && is_singular_at_zero(result, given)) return result;
    carry_zeros(result, operands);
    if ((form == Form::function && !is(Trait::keeps_poles)) || form == Form::mix || form == Form::unknown)
      result.singular.hide_poles(operation_->name);
    if (rule_->slope == Slope::unsettled) {
      result.unsettled = true;
    } else if (rule_->slope != Slope::smooth) {
      result.singular.add_roughness(
          fmt::format("'{}' on a path from v {}", spoken_name(*operation_),
                      form != Form::unknown ? "can have a kink or a jump" : "is not known to be smooth"),
          false);
    } else if (!smooth) {
      reaches_edge(result, "reach a kink or a pole");
    }
    return result;
  }

  unsigned trusted_;
  std::vector<const Operation*> producers_;
  QuadraticForms forms_;
  std::vector<Bounds> kinds_;
  std::vector<Bounds> inputs_;
  std::set<size_t> flat_;                             // Values that rightly have no gradient by v.
  std::map<std::pair<size_t, size_t>, size_t> keys_;  // Of singularities, by a value and their key before it.
  size_t next_key_;
};

}  // namespace

Smoothness read_smoothness(const Provenance& provenance, unsigned trusted, const Model& model) {
  RangeAnalysis analysis(provenance, trusted, model);
  auto result = analysis.run();
  result.singular.settle();
  std::vector<Pole> poles;
  for (const auto& [site, operation] : result.singular.poles) {
    auto& pole = poles.emplace_back(Pole{{}, operation, analysis.ranges[site].low < 0});
    for (size_t id = 0; id < analysis.twins.size(); ++id) {
      if (analysis.twins[id] == site) pole.sites.push_back(id);
    }
  }
  return {result.singular.roughness,
          result.singular.for_want_of_values,
          poles,
          result.cut,
          result.unsettled,
          analysis.ranges};
}

}  // namespace harmonium::detail
