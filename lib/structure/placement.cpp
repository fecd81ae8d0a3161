#include "structure/placement.hpp"

namespace harmonium::detail {
namespace {

void require_rows_alike(bool holds) {
  if (!holds) throw Obstacle("does not treat the rows separately and alike");
}

Tensor row_of(const Placed& x) { return x.positions.div(x.expr.width, "floor"); }

/// The columns of `x` behind the entries in `order`, [rows, n], which must be the same in every row.
Index columns_of(const Placed& x, c10::IntArrayRef shape, const Tensor& order) {
  const auto columns = x.positions.expand(shape).take(order).remainder(x.expr.width);
  require_rows_alike(columns.eq(columns[0]).all().item<bool>());
  const auto first = columns[0].contiguous();
  return {first.data_ptr<int64_t>(), first.data_ptr<int64_t>() + first.numel()};
}

/// The positions of a tensor whose entry order[r, c] is row r, column c.
Tensor positions_from(const Tensor& order, c10::IntArrayRef shape) {
  return order.flatten().argsort().view(shape);
}

/// Reorders each row's entries by `x`'s own columns, so that a mere permutation of `x` needs no gather.
Tensor in_column_order(const Tensor& order, const Placed& x, c10::IntArrayRef shape) {
  if (order.size(1) != x.expr.width) return order;
  return order.index_select(1, torch::tensor(columns_of(x, shape, order)).argsort(/*stable=*/true, 0, false));
}

}  // namespace

/// The flat indices of each row's entries, [rows, n].
Tensor Placement::group_by_row(const Tensor& row_of_entry) const {
  require_rows_alike(row_of_entry.numel() % rows_ == 0 && row_of_entry.numel() > 0);
  const auto order = row_of_entry.flatten().argsort(/*stable=*/true, 0, false).view({rows_, -1});
  require_rows_alike(row_of_entry.take(order).eq(torch::arange(rows_).unsqueeze(1)).all().item<bool>());
  return order;
}

Placed Placement::by_rows(const Expr& x, c10::IntArrayRef shape) const {
  return {x, torch::arange(rows_ * x.width).view(shape)};
}

Placed Placement::pointwise(const std::vector<Placed>& operands, const Combine& combine) {
  std::vector<Tensor> positions;
  positions.reserve(operands.size());
  for (const auto& x : operands) positions.push_back(x.positions);
  const auto shape = torch::broadcast_tensors(positions).front().sizes().vec();
  const auto& leader = *std::ranges::max_element(operands, {}, [](const Placed& x) {
    return std::tuple(x.per_row, x.expr.node != nullptr, x.expr.width);
  });
  const auto rows = row_of(leader).expand(shape);
  const auto order = in_column_order(group_by_row(rows), leader, shape);
  std::vector<Expr> aligned;
  for (const auto& x : operands) {
    if (x.per_row) require_rows_alike(row_of(x).expand(shape).equal(rows));
    aligned.push_back(program_.gather(x.expr, columns_of(x, shape, order)));
  }
  return {combine(aligned), positions_from(order, shape)};
}

Placed Placement::sum(const Placed& x, c10::IntArrayRef axes, bool keep_axes) {
  const auto rows = row_of(x);
  const auto kept_rows = rows.amin(axes, true);
  require_rows_alike(kept_rows.equal(rows.amax(axes, true)));
  const auto kept_order = group_by_row(kept_rows);
  const Placed target{number(0, kept_order.size(1)), positions_from(kept_order, kept_rows.sizes())};
  const auto shape = rows.sizes();
  const auto order = in_column_order(group_by_row(rows), x, shape);
  return {program_.scatter(program_.gather(x.expr, columns_of(x, shape, order)),
                           columns_of(target, shape, order), target.expr.width),
          keep_axes ? target.positions : target.positions.squeeze(axes)};
}

Placed Placement::project(const Placed& x, const Expr& matrix) {
  const auto rows = row_of(x);
  require_rows_alike(rows.amin(-1).equal(rows.amax(-1)));
  const auto vectors = program_.gather(x.expr, columns_of(x, rows.sizes(), group_by_row(rows)));
  return {program_.project(vectors, matrix),
          rows.amin(-1, true) * matrix.width + torch::arange(matrix.width)};
}

Placed Placement::concatenate(const std::vector<Placed>& parts,
                              const std::function<Tensor(const std::vector<Tensor>&)>& join) {
  int64_t width = 0;
  for (const auto& part : parts) {
    if (!part.per_row) throw Obstacle("joins rows of data to a constant");
    width += part.expr.width;
  }
  Expr joined = number(0, width);
  std::vector<Tensor> positions;
  int64_t offset = 0;
  for (const auto& part : parts) {
    joined = program_.add(joined, program_.scatter(part.expr, index_range(offset, part.expr.width), width));
    positions.push_back(row_of(part) * width + offset + part.positions.remainder(part.expr.width));
    offset += part.expr.width;
  }
  return {joined, join(positions)};
}

Expr Placement::column(const Placed& x) {
  require_rows_alike(x.per_row && row_of(x).equal(torch::arange(rows_)));
  return program_.gather(x.expr, columns_of(x, {rows_}, torch::arange(rows_).unsqueeze(1)));
}

}  // namespace harmonium::detail
