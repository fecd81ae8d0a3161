// Formulas that move entries about or add them up. Each takes its operand's coefficient outside.
#include "ir/formula/formula.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// A linear map, from the form without its operand.
Formula mapped(Symbolic form, Formula x) {
  if (is_zero(x)) return spread(x->algebra->number(0), form.extent.height, form.extent.width);
  const auto inner = compact(x);
  double factor = 1;
  if (inner->op == Symbolic::Op::sum && !inner->is_number()) {
    const bool negative = inner->offset <= 0 && std::ranges::max(inner->numbers) < 0;
    factor = inner->operands.size() == 1 && inner->offset == 0 ? inner->numbers[0] : negative ? -1 : 1;
    x = factor == -1 || factor == 1 ? factor * x
                                    : spread({inner->operands[0]}, x->extent.height, x->extent.width);
  }
  form.operands.insert(form.operands.begin(), x.form);
  form.extent.rows = x->extent.rows;
  return factor * x->algebra->make(form);
}

}  // namespace

Formula whole_of(const std::string& name, const Formulas& operands, const std::string& python, int64_t height,
                 int64_t width, const Index& index) {
  Symbolic form{.op = Symbolic::Op::whole,
                .extent = {false, height, width},
                .index = index,
                .label = {name},
                .python = python};
  for (const auto& operand : operands) {
    form.operands.push_back(operand.form);
    form.extent.rows = form.extent.rows || operand->extent.rows;
  }
  return operands.front()->algebra->make(form);
}

Formula matmul(Formula x, Formula matrix) {
  const auto [rows, height, width] = matrix->extent;
  const auto runs = x->extent.width / height;
  if (runs == 1 && height == 1) return x * matrix;
  if (runs == 1 && width == 1) return total(x * transposed(matrix));
  if (runs == 1 && compact(x)->extent.width == 1)
    return spread(compact(x) * folded(matrix), x->extent.height, width);
  return mapped({Symbolic::Op::matmul, {false, x->extent.height, runs * width}, {matrix.form}}, x);
}

Formula gathered(Formula x, const Index& index) {
  const auto width = std::ssize(index);
  if (std::ranges::min(index) < 0) {
    Index places, columns;
    for (int64_t j = 0; j < width; ++j) {
      if (index[j] >= 0) places.push_back(j);
      if (index[j] >= 0) columns.push_back(index[j]);
    }
    return places.empty() ? x->algebra->number(0, width) : scattered(gathered(x, columns), places, width);
  }
  if (compact(x)->extent.width == 1) return spread(compact(x), x->extent.height, width);
  if (width == x->extent.width && is_range(index)) return x;
  return mapped({.op = Symbolic::Op::gather, .extent = {false, x->extent.height, width}, .index = index}, x);
}

Formula scattered(Formula x, const Index& index, int64_t width) {
  if (width == x->extent.width && is_range(index)) return x;
  if (width == 1 && compact(x)->extent.width == 1)
    return spread(static_cast<double>(index.size()) * compact(x), x->extent.height, 1);
  return mapped({.op = Symbolic::Op::scatter, .extent = {false, x->extent.height, width}, .index = index}, x);
}

Formula transposed(Formula x) {
  const auto [rows, height, width] = x->extent;
  if (const auto inner = compact(x); inner->extent.height * inner->extent.width == 1)
    return spread(inner, width, height);
  if (x->op == Symbolic::Op::transpose) return {x->operands[0]};
  return mapped({Symbolic::Op::transpose, {false, width, height}}, x);
}

Formula folded(Formula x) {
  if (compact(x)->extent.height == 1)
    return spread(static_cast<double>(x->extent.height) * compact(x), 1, x->extent.width);
  return mapped({Symbolic::Op::fold, {false, 1, x->extent.width}}, x);
}

}  // namespace harmonium::detail
