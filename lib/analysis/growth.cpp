#include "analysis/growth.hpp"

#include "analysis/interpreter.hpp"
#include "capture/rearrange.hpp"

namespace harmonium::detail {
namespace {

/// How a value x behaves far from the origin of v.
struct Growth {
  /// The sign of the part of highest degree, if there surely is one. An odd part takes both signs.
  enum class Lead : uint8_t { none, positive, negative, odd };

  double degree = 0;  // |x| ≤ C(1 + ‖v‖^degree)
  Lead lead = Lead::none;
  bool above = true;  // x(v) + x(−v) has an upper bound,
  bool below = true;  // and a lower one.
  Interval range{};
  bool constant = true;

  Growth negated() const {
    const auto opposite = lead == Lead::positive   ? Lead::negative
                          : lead == Lead::negative ? Lead::positive
                                                   : lead;
    return {degree, opposite, below, above, range * Interval{-1, -1}, constant};
  }
};

class GrowthReader : public Interpreter<Growth> {
 public:
  using Lead = Growth::Lead;

  GrowthReader(const Provenance& provenance, const std::vector<Interval>& ranges)
      : Interpreter(provenance), ranges_(ranges) {}

 private:
  static Growth anything(double degree = HUGE_VAL) { return {degree, Lead::none, false, false, {}, false}; }

  std::optional<Growth> settled(size_t id) override {
    if (!provenance_.follows(id, Provenance::visible)) return Growth{.range = ranges_[id]};
    if (id > 0) return std::nullopt;
    const bool whole_line = ranges_[0].low < 0;
    return Growth{1, whole_line ? Lead::odd : Lead::positive, whole_line, true, ranges_[0], false};
  }

  Growth finished(Growth x, size_t output) override {
    x.range = ranges_[output];
    if (x.range.bounded()) return {.range = x.range, .constant = false};
    x.above = x.above || x.degree == 0 || std::isfinite(x.range.high);
    x.below = x.below || x.degree == 0 || std::isfinite(x.range.low);
    if (x.lead == Lead::odd && x.range.low >= 0) x.lead = Lead::none;
    return x;
  }

  Growth number(double value) override { return {.range = {value, value}}; }

  Growth add(const Growth& a, const Growth& b) override {
    const auto lead = a.degree > b.degree                       ? a.lead
                      : b.degree > a.degree || a.lead == b.lead ? b.lead
                                                                : Lead::none;
    return {std::max(a.degree, b.degree), lead, a.above && b.above, a.below && b.below, a.range + b.range,
            a.constant && b.constant};
  }

  Growth multiply(const Growth& a, const Growth& b) override {
    if (a.constant && !b.constant) return multiply(b, a);
    if (b.constant) {
      auto product = b.range.high <= 0 ? a.negated() : a;
      product.range = a.range * b.range;
      if (b.range.low == 0 && b.range.high == 0) return number(0);
      if (b.range.low >= 0 || b.range.high <= 0) return product;
      product.above = product.below = a.above && a.below;
      if (product.lead != Lead::odd) product.lead = Lead::none;
      return product;
    }
    auto product = anything(a.degree + b.degree);
    if (a.lead == Lead::positive || b.lead == Lead::positive)
      product.lead = a.lead == Lead::positive ? b.lead : a.lead;
    if (a.lead == Lead::negative) product.lead = b.negated().lead;
    const auto& inputs = operation_->inputs;
    if (is(Trait::multiplies) && inputs[0] == inputs[1] && a.lead != Lead::none)
      product.lead = Lead::positive;
    return product;
  }

  Growth power(const Growth& x, double exponent) override {
    if (x.constant) return {.range = raised(x.range, exponent)};
    if (exponent <= 0)
      return anything(x.range.holds_zero() ||
                              std::min(std::abs(x.range.low), std::abs(x.range.high)) <= Interval::tiny
                          ? HUGE_VAL
                          : 0);
    auto result = anything(x.degree * exponent);
    if (x.lead == Lead::none) return result;
    result.lead = std::fmod(exponent, 2) == 1 ? x.lead : Lead::positive;
    return result;
  }

  Growth contract(size_t first) override { return multiply(argument(first), argument(first + 1)); }

  Growth other(size_t /*output*/) override {
    std::optional<Growth> all;
    bool chosen_by_v = false;
    const auto operands = operands_of(*operation_);
    for (size_t position = 0; position < operation_->inputs.size(); ++position) {
      for (const auto id : operation_->inputs[position]) {
        if (is_index(*operation_, position)) {
          chosen_by_v = chosen_by_v || !read(id).constant;
        } else if (std::ranges::count(operands, id) > 0) {
          const auto x = read(id);
          const bool alike = !all || (all->degree == x.degree && all->lead == x.lead);
          all = all ? add(*all, x) : x;
          if (!alike) all->lead = Lead::none;  // A later slice could keep either part.
        }
      }
    }
    if (!all) return anything();
    if (rule_->form == Form::convolution) return contract(0);
    if (rule_->form == Form::unknown) return anything();
    if (rule_->form == Form::function || rule_->form == Form::mix) return of_function(*all);
    return chosen_by_v ? anything(all->degree) : *all;
  }

  Growth of_function(const Growth& x) const {
    const bool rises = x.lead == Lead::odd || x.lead == Lead::positive;
    if (rule_->tail == Tail::unknown) return anything();
    if (rule_->tail == Tail::exponential) {
      constexpr double beyond_any_power = 1000;
      auto result = anything(x.degree == 0 ? 0 : x.degree <= 8 ? beyond_any_power * x.degree : HUGE_VAL);
      if (rises && x.degree >= 1) result.lead = Lead::positive;
      return result;
    }
    if (rule_->tail == Tail::logarithmic) {
      // The logarithm of a power grows more slowly than any power, unless its argument can near zero.
      const double lower = x.range.low - 0.01 * std::abs(x.range.low) - 1e-100;
      const bool slow = x.degree < 100 && (!rule_->safe || rule_->safe(*operation_, {{lower, x.range.high}}));
      return anything(slow ? 0.01 : HUGE_VAL);
    }
    auto result = anything(x.degree);
    if (x.lead != Lead::none && (is(Trait::absolute) || is(Trait::norm))) result.lead = Lead::positive;
    // A convex function of an odd value has an even part that is bounded below.
    result.below = is(Trait::convex) && x.below;
    return result;
  }

  const std::vector<Interval>& ranges_;
};

}  // namespace

bool fails_to_confine(const Provenance& provenance, const std::vector<Interval>& ranges) {
  const auto energy = GrowthReader(provenance, ranges).run();
  return energy.above || energy.lead == Growth::Lead::negative || energy.lead == Growth::Lead::odd;
}

}  // namespace harmonium::detail
