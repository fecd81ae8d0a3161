#include "ir/ops/rules.hpp"

#include <sstream>

#include "capture/inspect.hpp"
#include "capture/registered_operations.hpp"
#include "ir/ops/table.hpp"

namespace harmonium::detail {
namespace {

bool is_true(const c10::IValue& value) { return value.isBool() && value.toBool(); }

/// The name under which the table has an operation whose arguments change its nature.
std::string variant_of(const Record& record, const Record::Operation& operation) {
  const auto& name = operation.name;
  const auto floating = [&](size_t id) { return record.values[id].tensor.is_floating_point(); };
  if (name == "div" && operation.named("rounding_mode").isString()) return "rounding";
  if (name == "pow" && !operation.number("exponent")) return "power";
  if (name == "index_put" && is_true(operation.named("accumulate"))) return "index_add";
  if (name == "scatter" && operation.named("reduce").isString()) return "scatter_reduce";
  if (name == "_to_copy" || name == "copy" || name == "view") {
    const auto from = operands_of(operation).front(), to = operation.outputs.front();
    if (floating(from) && !floating(to))
      return record.values[to].tensor.is_complex() ? "complex" : "rounding";
  }
  return name;
}

/// Of a function of complex numbers, for which ranges say nothing. Its kinks and poles then show on the data,
/// as the jump across a cut would not.
bool has_no_branch_cut(const Record::Operation& operation) {
  static const std::set<std::string> whole{"abs", "add", "addcmul",    "cos",  "cosh", "div",  "exp", "lerp",
                                           "mul", "neg", "reciprocal", "rsub", "sin",  "sinh", "sub"};
  const double exponent = operation.number("exponent").value_or(0.5);
  return whole.contains(operation.name) || (operation.name == "pow" && exponent == std::round(exponent));
}

}  // namespace

RuleTable::RuleTable() {
  for (const auto add_family : {add_arithmetic, add_functions, add_rearrangements, add_row_operations,
                                add_products, add_convolution, add_fixed_maps, add_black_boxes})
    add_family(*this);
}

void RuleTable::add(const std::string& names, const Rule& rule) {
  std::istringstream words(names);
  for (std::string name; words >> name;) rules_[name] = rule;
}

const Rule* RuleTable::find(const std::string& name) const {
  const auto found = rules_.find(name);
  return found == rules_.end() ? nullptr : &found->second;
}

const Rule* rule_named(const std::string& name) {
  static const RuleTable table;
  return table.find(name);
}

const Rule& rule_for(const Record& record, const Record::Operation& operation) {
  static const Rule fresh{Form::fresh}, custom{Form::unknown, Slope::unsettled};
  static const Rule unlisted{Form::unknown, Slope::kinked}, unlisted_function{Form::function, Slope::kinked};
  static const Rule unsettled_function{Form::function, Slope::unsettled};
  const auto* listed = rule_named(variant_of(record, operation));
  if (operands_of(operation).empty())
    return listed != nullptr && listed->form == Form::fresh ? *listed : fresh;
  if (listed != nullptr && (listed->form == Form::arithmetic || listed->form == Form::function) &&
      has_complex_values(record, operation))
    return has_no_branch_cut(operation) ? unsettled_function : unlisted_function;
  if (listed != nullptr && listed->form != Form::fresh) return *listed;
  if (operation.name.find("::") != std::string::npos)
    return registered_rule(operation.name) != nullptr ? unsettled_function : custom;
  const bool elementwise =
      listed != nullptr || out_of_place(operation).value_or(operation.handle).hasTag(at::Tag::pointwise);
  return elementwise ? unlisted_function : unlisted;
}

std::vector<int64_t> axes_of(const Record& record, const Record::Operation& operation) {
  const auto rank = std::ssize(record.values[operands_of(operation).front()].shape);
  const auto named = operation.named("dim");
  const int last = rule_for(record, operation).last_axes;
  std::vector<int64_t> axes;
  if (last == 0 && named.isInt()) axes = {named.toInt()};
  if (last == 0 && named.isIntList()) axes = named.toIntVector();
  if (rank == 0) return {};
  if (axes.empty()) {
    axes.resize(last == 0 ? rank : std::min<int64_t>(last, rank));
    std::iota(axes.begin(), axes.end(), rank - std::ssize(axes));
  }
  for (auto& axis : axes) axis = (axis + rank) % rank;
  std::ranges::sort(axes);
  return axes;
}

}  // namespace harmonium::detail
