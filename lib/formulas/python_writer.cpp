#include "formulas/python_writer.hpp"

#include "formulas/uses.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

using CodeOp = Symbolic::Op;

PythonWriter::Body PythonWriter::body(const Formulas& results) {
  uses_ = uses_under(results);
  known_.clear();
  variables_.clear();
  for (const auto& [form, count] : uses_) {
    if (form->extent.rows)
      body_.numbers_per_row = std::max(body_.numbers_per_row, form->extent.height * form->extent.width);
  }
  for (const auto& result : results)
    body_.results.push_back(operand(result.form, result.form, Level::sum, /*as_tensor=*/true));
  return std::exchange(body_, {});
}

PythonWriter::Code PythonWriter::code(const Symbolic* x) {
  if (const auto known = known_.find(x); known != known_.end()) return known->second;
  constexpr size_t longest = 64;
  auto result = opened(x);
  const bool trivial = x->is_number() || (x->op == CodeOp::leaf && x->python.find('(') == std::string::npos);
  if (x->op == CodeOp::named || (!trivial && (uses_.at(x) > 1 || result.text.size() > longest))) {
    auto variable = x->op == CodeOp::named ? x->python : fmt::format("u{}", variables_.size() + 1);
    while (!variables_.insert(variable).second) variable += "_";
    body_.statements.push_back(fmt::format("{} = {}", variable, result.text));
    result = {variable};
  }
  return known_[x] = result;
}

std::string PythonWriter::operand(const Symbolic* x, const Symbolic* user, Level least, bool as_tensor) {
  auto result = code(x);
  if (as_tensor && !x->tensor) result = {result.text + " + zeros(1)", Level::sum};
  const bool entrywise = user->op == CodeOp::sum || user->op == CodeOp::product ||
                         user->op == CodeOp::spread || user->op == CodeOp::function;
  const bool lacks_height = x->extent.rows && x->extent.height == 1 && user->extent.height > 1 &&
                            (entrywise || user->op == CodeOp::whole);
  const auto text =
      result.level < (lacks_height ? Level::atom : least) ? "(" + result.text + ")" : result.text;
  return lacks_height ? text + "[:, None]" : text;
}

std::string PythonWriter::places(const Index& index) {
  auto& name = places_[index];
  if (!name.empty()) return name;
  name = fmt::format("_PLACES_{}", places_.size());
  const auto sizes = Selection(index, std::ranges::max(index) + 1).sizes();
  Index steps(sizes.size());
  for (int64_t axis = std::ssize(sizes) - 1, inner = 1; axis >= 0; inner *= sizes[axis--])
    steps[axis] = index[inner] - index[0];
  constants_.push_back(sizes.empty() ? fmt::format("{} = torch.tensor([{}])", name, fmt::join(index, ", "))
                                     : fmt::format("{} = _grid({}, {}, {})", name, index[0],
                                                   python_tuple(sizes), python_tuple(steps)));
  return name;
}

PythonWriter::Code PythonWriter::sum(const Symbolic* x) {
  std::string text = x->offset != 0 || x->operands.empty() ? python_number(x->offset) : "";
  for (size_t i = 0; i < x->operands.size(); ++i) {
    const double weight = x->numbers[i];
    text += text.empty() ? (weight < 0 ? "-" : "") : (weight < 0 ? " - " : " + ");
    if (std::abs(weight) != 1) text += python_number(std::abs(weight)) + " * ";
    text += operand(x->operands[i], x, Level::product);
  }
  return {text, x->is_number() && x->offset >= 0 ? Level::power : Level::sum};
}

PythonWriter::Code PythonWriter::product(const Symbolic* x) {
  std::string above, below;
  for (size_t i = 0; i < x->operands.size(); ++i) {
    const double exponent = std::abs(x->numbers[i]);
    const auto factor = exponent == 1 ? operand(x->operands[i], x, Level::power)
                                      : fmt::format("{} ** {}", operand(x->operands[i], x, Level::atom),
                                                    python_number(exponent));
    (x->numbers[i] < 0 ? below : above) += (x->numbers[i] < 0 ? " / " : above.empty() ? "" : " * ") + factor;
  }
  return {(above.empty() ? "1" : above) + below, Level::product};
}

PythonWriter::Code PythonWriter::selection(const Symbolic* x) {
  const auto& index = x->index;
  const auto values = operand(x->operands[0], x, Level::atom, /*as_tensor=*/true);
  if (x->op == CodeOp::scatter)
    return {x->extent.width == 1
                ? values + ".sum(-1, True)"
                : fmt::format("_add_at({}, {}, {})", values, places(index), x->extent.width)};
  return {is_range(index) ? fmt::format("{}[..., {}:{}]", values, index.front(), index.back() + 1)
                          : fmt::format("{}[..., {}]", values, places(index))};
}

std::string PythonWriter::from_pattern(const Symbolic* x) {
  const auto& pattern = x->python;
  std::string text;
  for (size_t at = 0; at < pattern.size();) {
    if (pattern[at] != '$') {
      text += pattern[at++];
    } else if (pattern[++at] == 'i') {
      text += places(x->index);
      ++at;
    } else {
      size_t digits = 0;
      const auto k = std::stoul(pattern.substr(at, 9), &digits);
      at += digits;
      const bool alone = at < pattern.size() && (pattern[at] == ',' || pattern[at] == ')');
      text += operand(x->operands.at(k), x, alone ? Level::sum : Level::atom, /*as_tensor=*/true);
    }
  }
  return text;
}

PythonWriter::Code PythonWriter::opened(const Symbolic* x) {
  const auto [rows, height, width] = x->extent;
  const auto first = [&](Level least = Level::atom) {
    return operand(x->operands[0], x, least, /*as_tensor=*/true);
  };
  switch (x->op) {
    case CodeOp::leaf:
    case CodeOp::function:
    case CodeOp::whole:
      return {from_pattern(x)};
    case CodeOp::named:
      return code(x->operands[0]);
    case CodeOp::sum:
      return sum(x);
    case CodeOp::product:
      return product(x);
    case CodeOp::spread:
      return {fmt::format("{} + zeros({})", operand(x->operands[0], x, Level::sum),
                          height > 1 ? python_tuple({height, width}) : std::to_string(width)),
              Level::sum};
    case CodeOp::gather:
    case CodeOp::scatter:
      return selection(x);
    case CodeOp::indicator:
      return {fmt::format("_indicator({}, {}).to(zeros(0))", places(x->index), height)};
    case CodeOp::transpose:
      return {first() + (width == 1 ? "[..., None]" : height == 1 ? "[..., 0]" : ".mT")};
    case CodeOp::diagonal:
      return {first() + ".diagonal()"};
    case CodeOp::fold:
      return {first() + ".sum(-2)"};
    case CodeOp::matmul:
      break;
  }
  const auto* matrix = x->operands[1];
  if (matrix->extent.width == width)
    return {first(Level::product) + " @ " + operand(matrix, x, Level::atom), Level::product};
  return {fmt::format("({}.unflatten(-1, ({}, -1)) @ {}.reshape({}, -1)).flatten(-2)", first(),
                      width / matrix->extent.width, operand(matrix, x, Level::atom, true),
                      matrix->extent.height)};
}

}  // namespace harmonium::detail
