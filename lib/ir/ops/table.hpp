#pragma once

#include "ir/evaluate.hpp"
#include "ir/lower.hpp"
#include "ir/op.hpp"
#include "ir/ops/call.hpp"
#include "ir/ops/functions.hpp"
#include "ir/ops/rules.hpp"
#include "ir/parameters.hpp"

// What the files of rules share.
namespace harmonium::detail {

class RuleTable {
 public:
  RuleTable();
  /// Gives the rule to each of the names, which are separated by spaces.
  void add(const std::string& names, const Rule& rule);
  const Rule* find(const std::string& name) const;

 private:
  std::map<std::string, Rule> rules_;
};

void add_arithmetic(RuleTable& table);
void add_functions(RuleTable& table);
void add_rearrangements(RuleTable& table);
void add_row_operations(RuleTable& table);
void add_products(RuleTable& table);
void add_convolution(RuleTable& table);
void add_fixed_maps(RuleTable& table);
void add_black_boxes(RuleTable& table);

using Ranges = Rule::Ranges;
using Step = Record::Operation;
using RangeRule = decltype(Rule::range);
using SafetyRule = decltype(Rule::safe);
using Results = std::vector<Placed>;

constexpr double infinite = HUGE_VAL;

inline RangeRule always(Interval range) {
  return [range](const Step&, const Ranges&) { return range; };
}

inline Interval like_operand(const Step& /*operation*/, const Ranges& x) { return x[0]; }

/// An operation on whole rows, run as it is. It needs the rows along the first axis of its operands.
Results lower_as_black_box(Lowering& lowering);

}  // namespace harmonium::detail
