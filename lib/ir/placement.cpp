#include "ir/placement.hpp"
#include "ir/ops/contractions.hpp"

namespace harmonium::detail {
namespace {

void require_rows_alike(bool holds) {
  if (!holds) throw Obstacle("does not treat the rows separately and alike");
}

Tensor row_of(const Placed& x) { return x.positions.div(x.expr.width, "floor"); }

Tensor sorting(const Tensor& flat) {
  const bool sorted = flat.slice(0, 1).ge(flat.slice(0, 0, -1)).all().item<bool>();
  return sorted ? torch::arange(flat.numel()) : flat.argsort(/*stable=*/true, 0, false);
}

/// The first row, which all the others must equal.
Index common_row(const Tensor& matrix) {
  require_rows_alike(matrix.eq(matrix[0]).all().item<bool>());
  return index_from(matrix[0]);
}

/// The columns of `x` behind the entries in `order`, [rows, n].
Index columns_of(const Placed& x, c10::IntArrayRef shape, const Tensor& order) {
  return common_row(x.positions.expand(shape).take(order).remainder(x.expr.width));
}

/// The positions of a tensor whose entry order[r, c] is row r, column c.
Tensor positions_from(const Tensor& order, c10::IntArrayRef shape) {
  return torch::empty(shape, torch::kLong).put_(order, torch::arange(order.numel()));
}

/// Reorders each row's entries by `x`'s own columns, so that a mere permutation of `x` needs no gather.
Tensor in_column_order(const Tensor& order, const Placed& x, c10::IntArrayRef shape) {
  if (order.size(1) != x.expr.width) return order;
  return order.index_select(1, sorting(torch::tensor(columns_of(x, shape, order))));
}

/// Gives the entries marked −1, such as padding, the row of the slice that they lie in.
Tensor completed_rows(const Tensor& rows) {
  if (rows.ge(0).all().item<bool>()) return rows;
  for (int64_t axis = 0; axis < rows.dim(); ++axis) {
    const auto slices = rows.movedim(axis, 0).reshape({rows.size(axis), -1});
    const auto own = slices.amax(1, true);
    if ((slices.lt(0) | slices.eq(own)).all().item<bool>() && own.ge(0).all().item<bool>())
      return own.expand_as(slices).reshape(rows.movedim(axis, 0).sizes()).movedim(0, axis);
  }
  throw Obstacle("joins rows of data to a constant");
}

}  // namespace

/// The flat indices of each row's entries, [rows, n].
Tensor Placement::group_by_row(const Tensor& row_of_entry) const {
  require_rows_alike(row_of_entry.numel() % rows_ == 0 && row_of_entry.numel() > 0);
  const auto order = sorting(row_of_entry.flatten()).view({rows_, -1});
  require_rows_alike(row_of_entry.take(order).eq(torch::arange(rows_).unsqueeze(1)).all().item<bool>());
  return order;
}

Placed Placement::by_rows(const Expr& x, c10::IntArrayRef shape) const {
  return {x, torch::arange(rows_ * x.width).view(shape)};
}

Expr Placement::in_order(const Placed& x) {
  if (!x.per_row) return program_.gather(x.expr, index_from(x.positions));
  require_rows_alike(x.positions.numel() % rows_ == 0);
  const auto rows = x.positions.reshape({rows_, -1});
  require_rows_alike(row_of(x).reshape({rows_, -1}).eq(torch::arange(rows_).unsqueeze(1)).all().item<bool>());
  return program_.gather(x.expr, common_row(rows.remainder(x.expr.width)));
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

Placed Placement::reduce(const Placed& x, c10::IntArrayRef axes, bool keep_axes, const Reduce& reducer) {
  const auto rows = row_of(x);
  const auto kept_rows = rows.amin(axes, true);
  require_rows_alike(kept_rows.equal(rows.amax(axes, true)));
  const auto kept_order = group_by_row(kept_rows);
  const Placed target{number(0, kept_order.size(1)), positions_from(kept_order, kept_rows.sizes())};
  const auto shape = rows.sizes();
  const auto order = in_column_order(group_by_row(rows), x, shape);
  return {reducer(program_.gather(x.expr, columns_of(x, shape, order)), columns_of(target, shape, order),
                  target.expr.width),
          keep_axes ? target.positions : target.positions.squeeze(axes)};
}

Placed Placement::sum(const Placed& x, c10::IntArrayRef axes, bool keep_axes) {
  return reduce(x, axes, keep_axes, [&](const Expr& terms, const Index& targets, int64_t width) {
    const auto products = as_matrix_products(program_, terms, targets, width, 0);
    return products ? *products : program_.scatter(terms, targets, width);
  });
}

Placed Placement::project(const Placed& x, const Expr& matrix) {
  const auto rows = row_of(x);
  const auto row_of_vector = rows.amin(-1, true);
  require_rows_alike(row_of_vector.equal(rows.amax(-1, true)));
  const auto vectors = program_.gather(x.expr, columns_of(x, rows.sizes(), group_by_row(rows)));
  return {program_.project(vectors, matrix),
          positions_from(group_by_row(row_of_vector), row_of_vector.sizes()) * matrix.width +
              torch::arange(matrix.width)};
}

Placed Placement::assemble(const std::vector<Placed>& parts, const Tensor& sources, double fill) {
  // For each source: its part, its position there, and its row.
  std::vector owners{torch::tensor({-2, -1}, torch::kLong)};
  auto positions = std::vector{torch::zeros({2}, torch::kLong)}, rows = std::vector{positions.front() - 1};
  for (const auto& part : parts) {
    positions.push_back(part.positions.flatten());
    rows.push_back(part.per_row ? row_of(part).flatten() : torch::full_like(positions.back(), -1));
    owners.push_back(torch::full_like(positions.back(), std::ssize(owners) - 1));
  }
  const auto position = torch::cat(positions).take(sources), owner = torch::cat(owners).take(sources);
  if (owner.eq(0).all().item<bool>()) return parts.front().with_positions(position);

  const auto order = group_by_row(completed_rows(torch::cat(rows).take(sources)));
  const auto owner_of = torch::tensor(common_row(owner.take(order)));
  const auto position_of = position.take(order);
  auto total = program_.gather(number(fill, 1), index_from(torch::where(owner_of == -1, 0, -1)));
  // Parts of one value take one gather, as the margins of circular padding do.
  std::vector<std::pair<Expr, Tensor>> gathers;
  for (int64_t k = 0; k < std::ssize(parts); ++k) {
    const auto columns = torch::where(owner_of == k, position_of.remainder(parts[k].expr.width), -1);
    const auto same = std::ranges::find(gathers, parts[k].expr, &std::pair<Expr, Tensor>::first);
    same == gathers.end() ? void(gathers.emplace_back(parts[k].expr, columns))
                          : void(same->second = same->second.maximum(columns));
  }
  for (const auto& [source, columns] : gathers)
    total = program_.add(total, program_.gather(source, common_row(columns)));
  return {total, positions_from(order, sources.sizes())};
}

Placed Placement::accumulate(const Placed& base, const Placed& x, const Tensor& targets) {
  require_rows_alike(base.per_row && x.per_row);
  const auto own = pointwise({base}, [](const auto& entries) { return entries.front(); });
  const auto landing = own.with_positions(own.positions.take(targets));
  const auto rows = row_of(x);
  require_rows_alike(rows.equal(row_of(landing)));
  const auto order = group_by_row(rows);
  const auto added = program_.scatter(program_.gather(x.expr, columns_of(x, rows.sizes(), order)),
                                      columns_of(landing, rows.sizes(), order), own.expr.width);
  return {program_.add(own.expr, added), own.positions};
}

}  // namespace harmonium::detail
