#include "harmonium/data.hpp"
#include "rows/row_stream.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {

Dataset::Dataset(const Tensor& array) {
  if (array.numel() == 0) detail::fail("the array of shape {} holds no values", array.sizes().vec());
  const auto rows = array.dim() == 0 ? 1 : array.size(0);
  values = array.detach().reshape({rows, -1});
  shape = array.dim() < 2 ? std::vector<int64_t>{1} : array.sizes().slice(1).vec();
  // LibTorch has few operations for these types.
  const auto type = array.scalar_type();
  if (type == torch::kBool) values = values.to(torch::kByte);
  if (type == torch::kUInt16 || type == torch::kHalf || type == torch::kBFloat16)
    values = values.to(torch::kFloat);
  if (type == torch::kUInt32 || type == torch::kUInt64) values = values.to(torch::kDouble);
}

Dataset Dataset::select(const Tensor& row_indices) const {
  Dataset part = *this;
  for (auto* column : {&part.values, &part.labels, &part.weights, &part.source_rows}) {
    if (column->defined()) *column = column->index_select(0, row_indices.to(column->device()));
  }
  part.stream.reset();
  part.pictures.clear();
  for (int64_t i = 0; !pictures.empty() && i < row_indices.size(0); ++i) {
    part.pictures.push_back(pictures.at(row_indices[i].item<int64_t>()));
  }
  return part;
}

std::pair<Dataset, Dataset> split(const Dataset& data, double fraction, uint64_t seed) {
  const auto rows = detail::all_rows(data);
  const int64_t held_out = std::llround(fraction * static_cast<double>(rows));
  if (!(fraction > 0) || held_out < 1 || held_out >= rows)
    detail::fail("a fraction {} of {} rows leaves one part of the split empty; choose another", fraction,
                 rows);
  if (data.stream) {  // Its sample is in a random order already.
    const auto count = std::min(held_out, data.rows() / 2);
    auto rest = data.select(torch::arange(count, data.rows()));
    rest.stream = data.stream->without(data.source_rows.slice(0, 0, count));
    return {rest, data.select(torch::arange(count))};
  }
  const auto order = torch::randperm(data.rows(), detail::generator_for(seed, detail::Stream::split));
  auto numbered = data;
  if (!data.source_rows.defined()) numbered.source_rows = torch::arange(data.rows());
  return {numbered.select(std::get<0>(order.slice(0, held_out).sort())),
          numbered.select(std::get<0>(order.slice(0, 0, held_out).sort()))};
}

}  // namespace harmonium
