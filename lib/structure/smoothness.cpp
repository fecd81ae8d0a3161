#include "structure/smoothness.hpp"

#include <sstream>

#include "model/layer.hpp"
#include "structure/interpreter.hpp"
#include "structure/program/selection.hpp"
#include "structure/rearrange.hpp"

namespace harmonium::detail {
namespace {

Interval range_of_units(const Units& units) {
  if (units.support == "positive") return Interval::positive();
  if (const auto limit = count_limit(units)) return {0, *limit};
  return units.discrete() ? Interval{units.support == "spin" ? -1.0 : 0.0, 1} : Interval();
}

/// For each value, the first one that was computed in the same way from the same operands.
std::vector<size_t> first_twins(const Record& record) {
  std::vector<size_t> twins(record.values.size());
  std::iota(twins.begin(), twins.end(), 0);
  std::map<std::string, size_t> seen;
  for (const auto& operation : record.operations) {
    if (operation.handle.hasTag(at::Tag::nondeterministic_seeded) || operands_of(operation).empty()) continue;
    std::ostringstream key;
    key << std::hexfloat << operation.handle.operator_name();
    for (size_t i = 0; i < operation.arguments.size(); ++i) {
      if (operation.inputs[i].empty()) key << ' ' << operation.arguments[i];
      for (const auto id : operation.inputs[i]) {
        const auto& tensor = record.values[id].tensor;
        if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
          key << ' ' << tensor.item<double>();
        } else {
          key << " #" << twins[id];
        }
      }
    }
    for (const auto id : operation.outputs) {
      key << '+' << record.values[id].offset << c10::IntArrayRef(record.values[id].shape)
          << c10::IntArrayRef(record.values[id].strides);
      twins[id] = seen.emplace(key.str(), id).first->second;
    }
  }
  return twins;
}

struct Bounds {
  Interval range;
  /// The value is also `coefficient` × the product of these values to these powers, which shows that ½u·u is
  /// not negative.
  std::map<size_t, double> factors{};
  Interval coefficient = range;

  bool follows_v = false;
  std::string roughness{};
  bool for_want_of_values = false;
  std::string cut{};
  bool unsettled = false;

  /// Takes on the other's history.
  void inherit(const Bounds& from) {
    follows_v = follows_v || from.follows_v;
    unsettled = unsettled || from.unsettled;
    if (cut.empty()) cut = from.cut;
    if (from.roughness.empty() || (!roughness.empty() && (from.for_want_of_values || !for_want_of_values)))
      return;
    roughness = from.roughness;
    for_want_of_values = from.for_want_of_values;
  }
};

class Bounder : public Interpreter<Bounds> {
 public:
  Bounder(const Provenance& provenance, unsigned trusted, const Layer& visible, const Layer& hidden)
      : Interpreter(provenance),
        trusted_(trusted),
        twins_(first_twins(record_)),
        producers_(record_.values.size()),
        inputs_{range_of_units(visible.front().units)} {
    for (const auto& block : visible) inputs_[0] = hull(inputs_[0], range_of_units(block.units));
    for (const auto& block : hidden) inputs_.push_back(range_of_units(block.units));
    for (const auto& operation : record_.operations) {
      for (const auto id : operation.outputs) producers_[id] = &operation;
    }
    ranges.resize(record_.values.size());
  }

  std::vector<Interval> ranges;

 private:
  std::optional<Bounds> settled(size_t id) override {
    if (id < inputs_.size()) return Bounds{.range = inputs_[id], .follows_v = id == 0};
    const auto contents = provenance_.contents(id, trusted_);
    if (contents.defined() && contents.numel() > 0 && !contents.is_complex()) {
      const auto [low, high] = without_repeats(contents).aminmax();
      const Interval range{low.item<double>(), high.item<double>()};
      return Bounds{range.low <= range.high ? range : Interval()};
    }
    return record_.values[id].origin == Record::Origin::computed ? std::nullopt : std::optional(Bounds{});
  }

  /// Autograd's view of a value shows whether it came from a custom function, or was cut off from v.
  Bounds read(size_t id) override {
    auto x = Interpreter::read(id);
    ranges[id] = ranges[twins_[id]] = x.range;
    if (x.factors.empty()) {
      x.factors = {{twins_[id], 1}};
      x.coefficient = {1, 1};
    }
    const auto& value = record_.values[id];
    const auto* producer = producers_[id];
    if (producer == nullptr || !value.tracked || !value.tensor.is_floating_point()) return x;
    if (*value.tracked && !producer->tracks_gradient) {
      // Only the function's own steps are excused: it may well compute something smooth from abs and where.
      const auto before = entering(*producer);
      x.roughness = before.roughness;
      x.for_want_of_values = before.for_want_of_values;
      x.cut = before.cut;
      x.unsettled = x.unsettled || x.follows_v;
    } else if (!*value.tracked && x.follows_v && x.cut.empty() && !flat_.contains(id)) {
      x.cut = producer->name == "detach" || producer->name == "reread" ? "detach" : "NoGradGuard";
      const auto& source = producer->name == "detach" ? producer_of_operand(*producer) : *producer;
      if (is_maximum(source)) facts_[id] = x = as_shift(x, source, id);
    }
    return x;
  }

  /// Subtracting a detached maximum is a common way to keep exp in range. It changes no slope if it cancels,
  /// which the data can show.
  Bounds as_shift(Bounds x, const Operation& maximum, size_t id) {
    const auto before = Interpreter::read(operands_of(maximum).front());
    x.roughness = before.roughness;
    x.for_want_of_values = before.for_want_of_values;
    x.cut.clear();
    x.unsettled = true;
    flat_.insert(id);
    return x;
  }

  static bool is_maximum(const Operation& operation) {
    return operation.name == "amax" || operation.name == "max";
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
    } else if (is_maximum(*operation_) && !x.cut.empty()) {
      x = as_shift(x, *operation_, output);
    }
    if (output != operation_->outputs.front() && rule_->form != Form::view) x.range = x.coefficient = {};
    return x;
  }

  static Bounds joined(const Interval& range, const Bounds& a, const Bounds& b) {
    Bounds result{range};
    result.inherit(a);
    result.inherit(b);
    return result;
  }

  Bounds number(double value) override { return {{value, value}}; }
  Bounds add(const Bounds& a, const Bounds& b) override { return joined(a.range + b.range, a, b); }

  Bounds multiply(const Bounds& a, const Bounds& b) override {
    auto product = joined(a.range * b.range, a, b);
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
    const bool safe = whole ? exponent >= 0 || !x.range.holds_zero()
                            : x.range.low > 0 || (x.range.low == 0 && exponent > 1);
    if (x.follows_v && !safe) reaches_edge(result, "reach zero");
    return result;
  }

  void reaches_edge(Bounds& x, const char* edge) const {
    x.inherit({.range = {},
               .roughness =
                   fmt::format("'{}' on a path from v has an argument that can {}", operation_->name, edge),
               .for_want_of_values = true});
  }

  Bounds contract(size_t first) override {
    auto a = argument(first), b = argument(first + 1);
    const bool square = is_own_square(first);
    a.factors = b.factors = {};
    a.coefficient = a.range;
    b.coefficient = b.range;
    const auto terms = square ? raised(a.range, 2) : a.range * b.range;
    const auto inner = operation_->name == "addr" ? 1 : static_cast<double>(shape_of_argument(first).back());
    return joined(terms * Interval{inner, inner}, a, b);
  }

  /// Whether each entry of the product is a vector's inner product with itself, as in einsum("bi,bi->b", u,
  /// u).
  bool is_own_square(size_t first) const {
    const auto &a = record_.values[operation_->inputs[first].front()],
               &b = record_.values[operation_->inputs[first + 1].front()];
    if (a.overwritten || b.overwritten || a.strides.empty() || b.strides.empty() ||
        !a.tensor.is_alias_of(b.tensor))
      return false;
    const auto rank = a.shape.size();
    if (rank != b.shape.size() || (rank > 1 && (a.shape[rank - 2] != 1 || b.shape.back() != 1))) return false;
    return a.offset == b.offset && a.strides.back() == b.strides[rank > 1 ? rank - 2 : 0] &&
           a.strides[0] == b.strides[0];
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
    const auto& name = operation_->name;
    if (const auto value = operation_->number("value")) take({*value, *value});
    if (name == "tril" || name == "triu" || name == "diag_embed" || name == "block_diag" || name == "im2col")
      take({0, 0});
    return all.value_or(Interval());
  }

  Interval summed(size_t output, const Interval& x) const {
    const auto& name = operation_->name;
    const auto entries = static_cast<double>(c10::multiply_integers(shape_of_argument(0)));
    const double count = entries / static_cast<double>(std::max<int64_t>(
                                       1, c10::multiply_integers(record_.values[output].shape)));
    if (name == "sum") return x * Interval{count, count};
    if (name == "mean") return x;
    if (name == "upsample_bicubic2d" || name.starts_with("_fft")) return {};
    return x *
           Interval{name == "col2im" ? 0 : 1 / entries, name.find("pool") != std::string::npos ? 1 : entries};
  }

  Interval range_by_form(size_t output, const Rule::Ranges& x) {
    switch (rule_->form) {
      case Form::fresh:
        if (const auto value = operation_->number(operation_->name == "fill" ? "value" : "fill_value"))
          return {*value, *value};
        if (operation_->name.find("zero") != std::string::npos) return {0, 0};
        return operation_->name.find("ones") != std::string::npos ? Interval{1, 1} : Interval();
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

  Bounds other(size_t output) override {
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
    if (rule_->slope == Slope::unsettled) {
      result.unsettled = true;
    } else if (rule_->slope != Slope::smooth) {
      const bool listed = rule_->form != Form::unknown;
      result.inherit(
          {.range = {},
           .roughness = fmt::format("'{}' on a path from v {}",
                                    operation_->name == "_to_copy" ? "to" : operation_->name,
                                    listed ? "has a kink or a jump" : "is not known to be smooth")});
    } else if (rule_->safe && !rule_->safe(*operation_, given)) {
      reaches_edge(result, "reach a kink or a pole");
    }
    return result;
  }

  unsigned trusted_;
  std::vector<size_t> twins_;
  std::vector<const Operation*> producers_;
  std::vector<Interval> inputs_;
  std::set<size_t> flat_;  // Values that rightly have no gradient by v.
};

}  // namespace

Smoothness read_smoothness(const Provenance& provenance, unsigned trusted, const Layer& visible,
                           const Layer& hidden) {
  Bounder bounder(provenance, trusted, visible, hidden);
  const auto result = bounder.run();
  return {result.roughness, result.for_want_of_values, result.cut, result.unsettled, bounder.ranges};
}

}  // namespace harmonium::detail
