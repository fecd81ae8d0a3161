#pragma once

#include "capture/inspect.hpp"
#include "capture/provenance.hpp"
#include "ir/ops/rules.hpp"

namespace harmonium::detail {

/// Runs a record on facts about tensors, in place of the tensors. Arithmetic is broken down here into sums,
/// products and powers, so that each kind of fact needs rules for only a few forms.
template <typename Fact>
class Interpreter {
 public:
  using Operation = Record::Operation;
  using Value = Fact;

  explicit Interpreter(const Provenance& provenance)
      : provenance_(provenance), record_(provenance.record()), facts_(record_.values.size()) {}
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  virtual ~Interpreter() = default;

  /// The fact about the record's result.
  Fact run() {
    const auto needed = needed_operations(record_);
    for (size_t i = 0; i < needed.size(); ++i) {
      operation_ = &record_.operations[i];
      if (!needed[i] || operation_->outputs.empty()) continue;
      rule_ = &rule_for(record_, *operation_);
      for (const auto output : operation_->outputs) {
        auto fact = settled(output);
        facts_[output] = fact ? std::move(*fact) : finished(step(output), output);
      }
    }
    return read(record_.result);
  }

 protected:
  /// The fact about a value that no operation computed, or whose operation does not matter.
  virtual std::optional<Fact> settled(size_t id) = 0;
  virtual Fact number(double value) = 0;
  virtual Fact add(const Fact& a, const Fact& b) = 0;
  virtual Fact multiply(const Fact& a, const Fact& b) = 0;
  virtual Fact power(const Fact& x, double exponent) = 0;
  /// The entries of the matrix product of the arguments at `first` and `first + 1`, or of a convolution.
  virtual Fact contract(size_t first) = 0;
  /// An output of any other form.
  virtual Fact other(size_t output) = 0;
  virtual Fact finished(Fact fact, size_t /*output*/) { return fact; }

  virtual Fact read(size_t id) {
    if (!facts_[id]) facts_[id] = settled(id);
    return facts_[id].value();
  }

  bool is(Trait trait) const { return has(*operation_, trait); }
  /// A tensor or a number.
  Fact argument(size_t position) {
    const auto& ids = operation_->inputs[position];
    if (!ids.empty()) return read(ids.front());
    const auto scalar = operation_->arguments[position].toScalar();
    return number(scalar.isComplex() ? std::abs(scalar.toComplexDouble()) : scalar.toDouble());
  }

  const c10::DimVector& shape_of_argument(size_t position) const {
    return record_.values[operation_->inputs[position].front()].shape;
  }

  const Provenance& provenance_;
  const Record& record_;
  const Operation* operation_ = nullptr;
  const Rule* rule_ = nullptr;
  std::vector<std::optional<Fact>> facts_;

 private:
  friend struct Arithmetic;

  Fact scaled(const Fact& x, const char* factor) {
    const double value = operation_->number(factor).value_or(1);
    return value == 1 ? x : multiply(x, number(value));
  }

  Fact step(size_t output) {
    if (rule_->form == Form::arithmetic) return rule_->arithmetic(setting_in(*operation_)).in(*this);
    if (rule_->form != Form::product) return other(output);
    if (!is(Trait::adds_product)) return contract(0);
    return add(scaled(argument(0), "beta"), scaled(contract(1), "alpha"));
  }
};

}  // namespace harmonium::detail
