// Sums and products in a normal form.
#include <bit>

#include "ir/formula/formula.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using SymbolicOp = Symbolic::Op;

/// By the order in which the forms were made.
struct Older {
  bool operator()(const Symbolic* a, const Symbolic* b) const { return a->id < b->id; }
};
using Weights = std::map<const Symbolic*, double, Older>;

Extent widest(const Extent& a, const Extent& b) {
  return {a.rows || b.rows, std::max(a.height, b.height), std::max(a.width, b.width)};
}

Formula from_weights(Algebra& algebra, SymbolicOp op, const Weights& weights, double offset) {
  Symbolic form{
      .op = op, .offset = offset, .positive = op == SymbolicOp::product || offset >= 0, .tensor = false};
  for (const auto& [operand, weight] : weights) {
    if (weight == 0) continue;
    form.operands.push_back(operand);
    form.numbers.push_back(weight);
    form.extent = widest(form.extent, operand->extent);
    form.positive = form.positive && operand->positive && (op == SymbolicOp::product || weight > 0);
    form.tensor = form.tensor || operand->tensor;
  }
  if (form.operands.empty() && op == SymbolicOp::product) return algebra.number(1);
  if (form.numbers == std::vector{1.0} && offset == 0) return {form.operands.front()};
  return algebra.make(form);
}

bool is_multiple(const Symbolic& x) {
  return x.op == SymbolicOp::sum && x.operands.size() == 1 && x.offset == 0;
}

/// coefficient · Π base^exponent
struct Factors {
  double coefficient = 1;
  Weights exponents;

  void add(Formula x, double exponent) {
    const bool whole = exponent == std::round(exponent);
    const bool all_negative = x->op == SymbolicOp::sum && x->offset <= 0 &&
                              std::ranges::all_of(x->numbers, [](double weight) { return weight < 0; });
    if (x->is_number()) {
      coefficient *= std::pow(x->offset, exponent);
    } else if (is_multiple(*x.form) && (whole || x->numbers[0] > 0)) {
      coefficient *= std::pow(x->numbers[0], exponent);
      add({x->operands[0]}, exponent);
    } else if (all_negative && whole) {
      coefficient *= std::pow(-1, exponent);
      add(-x, exponent);
    } else if (x->op == SymbolicOp::product && (whole || x->positive)) {
      for (size_t i = 0; i < x->operands.size(); ++i) add({x->operands[i]}, x->numbers[i] * exponent);
    } else {
      exponents[x.form] += exponent;
    }
  }

  bool cancels_with(const Symbolic* term) const {
    Factors own;
    own.add({term}, 1);
    return std::ranges::any_of(own.exponents, [&](const auto& entry) {
      return exponents.contains(entry.first) && exponents.at(entry.first) * entry.second < 0;
    });
  }

  /// A sum among the factors, each of whose terms would cancel something: σ²(a/σ² + b/σ) is a + σb.
  const Symbolic* sum_to_open() const {
    for (const auto& [base, exponent] : exponents) {
      if (base->op == SymbolicOp::sum && exponent == 1 && base->offset == 0 &&
          std::ranges::all_of(base->operands, [&](const Symbolic* term) { return cancels_with(term); }))
        return base;
    }
    return nullptr;
  }
};

/// The letter of a parameter such as `log_sigma`, and the name that Python gets for it.
std::optional<std::pair<std::string, std::string>> letter_under_log(const std::string& name) {
  static const std::map<std::string, std::string> letters{{"alpha", "α"}, {"beta", "β"},   {"gamma", "γ"},
                                                          {"kappa", "κ"}, {"lambda", "λ"}, {"nu", "ν"},
                                                          {"rho", "ρ"},   {"sigma", "σ"},  {"tau", "τ"}};
  const auto found = name.starts_with("log_") ? letters.find(name.substr(4)) : letters.end();
  if (found == letters.end()) return std::nullopt;
  return std::pair(found->second, found->first == "lambda" ? "lambda_" : found->first);
}

/// exp(c·x) of a parameter as a power, which can then cancel.
Formula exponential(Formula x) {
  const Formula inner = is_multiple(*x.form) ? Formula{x->operands[0]} : x;
  const bool parameter = inner->op == SymbolicOp::leaf && inner->label.users;
  const auto operand = parameter ? inner : x;
  auto base = x->algebra->make({.op = SymbolicOp::function,
                                .extent = operand->extent,
                                .operands = {operand.form},
                                .label = {"exp"},
                                .python = "torch.exp($0)",
                                .positive = true});
  if (const auto letter = parameter ? letter_under_log(inner->label.symbol) : std::nullopt)
    base = named(base, {letter->first}, letter->second);
  return raised_to(base, operand.form == x.form ? 1 : x->numbers[0]);
}

/// Of a product of powers of exponentials; nothing for anything else.
std::optional<Formula> logarithm(Formula x) {
  Factors factors;
  factors.add(x, 1);
  auto sum = x->algebra->number(std::log(factors.coefficient));
  for (const auto& [base, exponent] : factors.exponents) {
    const auto* inner = base->op == SymbolicOp::named ? base->operands[0] : base;
    if (inner->op != SymbolicOp::function || inner->label.symbol != "exp") return std::nullopt;
    sum = sum + exponent * Formula{inner->operands[0]};
  }
  return factors.coefficient > 0 ? std::optional(sum) : std::nullopt;
}

}  // namespace

Formula Algebra::make(Symbolic form) {
  std::vector<size_t> ids;
  for (const auto* operand : form.operands) ids.push_back(operand->id);
  std::vector bits{std::bit_cast<uint64_t>(form.offset + 0.0)};
  for (const double value : form.numbers) bits.push_back(std::bit_cast<uint64_t>(value));
  auto& place = known_[{form.op, form.extent, ids, bits, form.index, form.label, form.python}];
  if (place == nullptr) {
    form.id = forms_.size();
    form.algebra = this;
    place = &forms_.emplace_back(std::move(form));
  }
  return {place};
}

Formula Algebra::number(double value, int64_t width) {
  return spread(from_weights(*this, SymbolicOp::sum, {}, value), 1, width);
}

Formula Algebra::literal(const std::vector<double>& values) {
  if (std::ranges::count(values, values.front()) == std::ssize(values))
    return number(values.front(), std::ssize(values));
  std::vector<std::string> entries;
  std::ranges::transform(values, std::back_inserter(entries), python_number);
  return make({.op = SymbolicOp::leaf,
               .extent = {false, 1, std::ssize(values)},
               .numbers = values,
               .label = {"c"},
               .python = fmt::format("zeros(0).new_tensor([{}])", fmt::join(entries, ", "))});
}

Formula Algebra::log_two_pi() {
  return make(
      {.op = SymbolicOp::leaf, .label = {"log 2π"}, .python = "math.log(2 * math.pi)", .tensor = false});
}

Formula compact(Formula x) { return x->op == SymbolicOp::spread ? Formula{x->operands[0]} : x; }

Formula spread(Formula x, int64_t height, int64_t width) {
  const auto inner = compact(x);
  const auto extent = widest(x->extent, {false, height, width});
  if (extent == inner->extent) return inner;
  return x->algebra->make({.op = SymbolicOp::spread, .extent = extent, .operands = {inner.form}});
}

Formula weighted_sum(const std::vector<std::pair<double, Formula>>& terms) {
  Weights weights;
  double offset = 0;
  Extent extent;
  // What is left of two terms that cancel is rounding.
  const auto add = [](double& place, double term) {
    place = std::abs(place + term) < 1e-15 * std::abs(term) ? 0 : place + term;
  };
  for (const auto& [weight, term] : terms) {
    extent = widest(extent, term->extent);
    const auto x = compact(term);
    if (x->op != SymbolicOp::sum) {
      add(weights[x.form], weight);
      continue;
    }
    if (x->offset != 0) add(offset, weight * x->offset);
    for (size_t i = 0; i < x->operands.size(); ++i) add(weights[x->operands[i]], weight * x->numbers[i]);
  }
  return spread(from_weights(*terms.front().second->algebra, SymbolicOp::sum, weights, offset), extent.height,
                extent.width);
}

Formula product_of_powers(const std::vector<std::pair<Formula, double>>& factors) {
  auto& algebra = *factors.front().first->algebra;
  Factors all;
  Extent extent;
  for (const auto& [base, exponent] : factors) {
    extent = widest(extent, base->extent);
    all.add(compact(base), exponent);
  }
  const auto* opened = all.sum_to_open();
  if (opened != nullptr) all.exponents.erase(opened);
  auto result = from_weights(algebra, SymbolicOp::product, all.exponents, 0);
  if (opened != nullptr) {
    std::vector<std::pair<double, Formula>> terms;
    for (size_t i = 0; i < opened->operands.size(); ++i)
      terms.emplace_back(opened->numbers[i], result * Formula{opened->operands[i]});
    result = weighted_sum(terms);
  }
  return spread(all.coefficient * result, extent.height, extent.width);
}

Formula named(Formula x, const Label& label, const std::string& variable) {
  return x->algebra->make({.op = SymbolicOp::named,
                           .extent = x->extent,
                           .operands = {x.form},
                           .label = label,
                           .python = variable,
                           .positive = x->positive,
                           .tensor = x->tensor});
}

Formula function_of(const std::string& name, const Formulas& operands, std::string python) {
  const auto first = compact(operands.front());
  const auto [rows, height, width] = operands.front()->extent;
  if (name == "exp" && first->op == SymbolicOp::function && first->label.symbol == "log")
    return spread({first->operands[0]}, height, width);
  if (name == "exp")
    return spread(first->is_number() ? first->algebra->number(std::exp(first->offset)) : exponential(first),
                  height, width);
  if (const auto known = name == "log" ? logarithm(first) : std::nullopt)
    return spread(*known, height, width);
  Symbolic form{.op = SymbolicOp::function,
                .label = {name},
                .python = python.empty() ? fmt::format("torch.{}($0)", name) : std::move(python)};
  Extent extent;
  for (const auto& operand : operands) {
    form.operands.push_back(compact(operand).form);
    form.extent = widest(form.extent, compact(operand)->extent);
    extent = widest(extent, operand->extent);
  }
  return spread(first->algebra->make(form), extent.height, extent.width);
}

}  // namespace harmonium::detail
