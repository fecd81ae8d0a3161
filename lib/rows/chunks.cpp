#include "rows/chunks.hpp"

#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {

Tensor map_rows(const Tensor& values, const std::function<Tensor(const Tensor&)>& function) {
  Tensor result;
  int64_t row = 0;
  for (const auto& chunk : row_chunks(values)) {
    const auto part = function(chunk);
    if (!result.defined()) {
      require_memory(static_cast<double>(values.nbytes()) +
                         static_cast<double>(values.size(0)) * static_cast<double>(part[0].nbytes()),
                     "the converted data", "use fewer rows");
      result = part.new_empty({values.size(0), part.size(1)});
    }
    result.narrow(0, row, chunk.size(0)).copy_(part);
    row += chunk.size(0);
  }
  return result;
}

ColumnSummary summarise(const Dataset& data) {
  require_table(data);
  const bool holes = has_holes(data);
  const auto weights =
      data.weights.defined() ? data.weights.to(torch::kDouble) : torch::ones({data.rows()}, torch::kDouble);
  const auto sum = [&](const auto& function) {
    auto total = torch::zeros({data.values.size(1)}, torch::kDouble);
    int64_t row = 0;
    for (const auto& chunk : row_chunks(data.values)) {
      const auto terms = function(chunk.to(torch::kCPU, torch::kDouble));
      total += weights.narrow(0, row, chunk.size(0)).matmul(holes ? terms.nan_to_num(0) : terms);
      row += chunk.size(0);
    }
    return total;
  };
  const auto mass = holes ? sum([](const Tensor& x) { return 0 * x + 1; }) : weights.sum();
  const auto mean = sum([](const Tensor& x) { return x; }) / mass;
  const auto with_holes_as = [&](double value) {
    return holes ? data.values.nan_to_num(value) : data.values;
  };
  return {with_holes_as(INFINITY).amin(0).to(torch::kCPU, torch::kDouble),
          with_holes_as(-INFINITY).amax(0).to(torch::kCPU, torch::kDouble), mean,
          (sum([&](const Tensor& x) { return (x - mean).square_(); }) / mass).sqrt()};
}

void require_table(const Dataset& data) {
  if (!data.pictures.empty())
    fail("the pictures differ in size, so they make no table; cut them up with --patches SIDE");
  if (data.rows() == 0) fail("the data have no rows");
}

std::string describe_column(const Dataset& data, int64_t column) {
  if (std::ssize(data.column_names) <= column) return fmt::format("column {}", column);
  return fmt::format("column {} ('{}')", column, data.column_names[column]);
}

void refuse_first(const Dataset& data, int64_t first, int64_t columns,
                  const std::function<Tensor(const Tensor&)>& is_bad, const std::string& complaint) {
  int64_t row = 0;
  for (const auto& chunk : row_chunks(data.values.narrow(1, first, columns))) {
    // Comparing bytes with −1 would wrap around.
    const auto bad = is_bad(chunk.is_floating_point()
                                ? chunk
                                : chunk.to(chunk.element_size() > 2 ? torch::kDouble : torch::kFloat));
    if (bad.any().item<bool>()) {
      const auto place = bad.nonzero()[0];
      const auto i = place[0].item<int64_t>();
      const auto j = place[1].item<int64_t>();
      fail("row {}, {} (counting from 0) holds {:g}, {}", source_row(data, row + i),
           describe_column(data, first + j), chunk[i][j].item<double>(), complaint);
    }
    row += chunk.size(0);
  }
}

namespace {

/// One quick pass settles the usual case: a finite sum has only finite terms.
bool is_surely_finite(const Tensor& values) {
  return !values.defined() || !values.is_floating_point() || std::isfinite(values.sum().item<double>());
}

}  // namespace

bool has_holes(const Dataset& data) {
  return !is_surely_finite(data.values) && std::ranges::any_of(row_chunks(data.values), [](const Tensor& x) {
    return x.isnan().any().item<bool>();
  });
}

void require_finite(const Dataset& data, bool allow_holes) {
  if (is_surely_finite(data.values)) return;
  refuse_first(
      data, 0, data.values.size(1),
      [&](const Tensor& x) { return allow_holes ? x.isinf() : x.isfinite().logical_not(); },
      "which is not a finite number; fill it in, or leave such rows out with --drop-missing");
}

}  // namespace harmonium::detail
