#include "rows/training_rows.hpp"

#include <algorithm>

#include "model/cache.hpp"
#include "rows/chunks.hpp"

namespace harmonium::detail {
namespace {

std::vector<uint64_t> sorted_hashes(const Dataset& data) {
  std::vector<uint64_t> hashes;
  if (!data.values.defined() || data.values.numel() == 0) return hashes;
  constexpr int64_t most_columns = 256;
  for (const auto& chunk :
       row_chunks(data.values.slice(1, 0, std::nullopt, 1 + data.values.size(1) / most_columns))) {
    const auto x = chunk.detach().to(torch::kCPU, torch::kFloat).nan_to_num(1e38).contiguous();
    const auto size = sizeof(float) * x.size(1);
    for (int64_t row = 0; row < x.size(0); ++row)
      hashes.push_back(
          std::hash<std::string_view>()({static_cast<const char*>(x.const_data_ptr()) + row * size, size}));
  }
  std::ranges::sort(hashes);
  return hashes;
}

}  // namespace

void note_training_rows(const Model& model, const Dataset& data) {
  ModelCache::of(model)->training_rows = sorted_hashes(data);
}

bool are_training_rows(const Model& model, const Dataset& data) {
  const auto& known = ModelCache::of(model)->training_rows;
  if (known.empty()) return false;
  const auto given = sorted_hashes(data);
  // The chance that a fresh row occurs exactly once among many others is never above about 1/e.
  const auto shared = std::ranges::count_if(
      given, [&](uint64_t hash) { return std::ranges::equal_range(known, hash).size() == 1; });
  const auto rows = static_cast<double>(given.size());
  return given == known || static_cast<double>(shared) > 0.4 * rows + 2 * std::sqrt(rows);
}

}  // namespace harmonium::detail
