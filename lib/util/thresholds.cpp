#include "util/thresholds.hpp"

#include <algorithm>

namespace harmonium::detail {
namespace {

constexpr auto first_planning_threshold = Threshold::few_channels;

thread_local uint64_t forced_thresholds = 0;  // A bit for each.

uint64_t bit_of(Threshold which) { return uint64_t{1} << static_cast<unsigned>(which); }

}  // namespace

const std::map<Threshold, ThresholdEntry>& threshold_table() {
  using enum Threshold;
  using enum ThresholdEntry::Regime;
  static const std::map<Threshold, ThresholdEntry> table{
      {least_chunks, {"least_chunks", 1, 3, large}},
      {least_parallel_work, {"least_parallel_work", 1 << 15, 1, large}},
      {use_kernels, {"use_kernels", 1, 0, fallback}},
      {fuse_regions, {"fuse_regions", 1, 0, fallback}},
      {least_table_side, {"least_table_side", 24, 1, large}},
      {bits_for_each_one, {"bits_for_each_one", 6, 2, large}},
      {always_pool_squares, {"always_pool_squares", 0, 1, large}},
      {columns_for_each_pooled_filter, {"columns_for_each_pooled_filter", 6, 0, fallback}},
      {largest_direct_weight, {"largest_direct_weight", 20, 0, fallback}},
      {highest_degree, {"highest_degree", 72, 0, fallback}},
      {units_for_each_degree, {"units_for_each_degree", 24, 0, large}},
      {always_split_weights, {"always_split_weights", 0, 1, large}},
      {most_interpolated_states, {"most_interpolated_states", 8, 1, fallback}},
      {least_triangle_side, {"least_triangle_side", 1024, 1, large}},
      {few_channels, {"few_channels", 4, 1, large}},
      {largest_expression, {"largest_expression", 1 << 15, 0, large}},
      {widest_cut, {"widest_cut", 64, 0, fallback}},
      {directions_for_each_cut, {"directions_for_each_cut", 4, 1, large}},
      {most_colours, {"most_colours", 2048, 1, fallback}},
      {least_saving_by_colours, {"least_saving_by_colours", 25, 0, large}},
      {units_for_local_slopes, {"units_for_local_slopes", 2, 1, large}},
      {units_for_moved_inputs, {"units_for_moved_inputs", 4, 1, fallback}},
      {units_for_moved_couplings, {"units_for_moved_couplings", 32, 1, large}},
      {units_for_local_couplings, {"units_for_local_couplings", 8, 1 << 20, fallback}},
      {most_work_for_sparse, {"most_work_for_sparse", 70, 1 << 20, large}},
      {least_indexed_terms, {"least_indexed_terms", 256, 1, large}},
      {pairs_for_each_local_change, {"pairs_for_each_local_change", 4, 0, large}},
      {most_routes, {"most_routes", 16, 1, fallback}},
      {most_written_products, {"most_written_products", 1 << 16, 0, fallback}},
      {largest_scatter_matrix, {"largest_scatter_matrix", 1 << 20, 0, large}},
      {largest_batched_tangent, {"largest_batched_tangent", 1 << 27, 0, fallback}},
      {most_planned_states, {"most_planned_states", 32, 1, fallback}},
  };
  return table;
}

int64_t threshold(Threshold which) {
  const auto& entry = threshold_table().at(which);
  return (forced_thresholds & bit_of(which)) != 0 ? entry.forced : entry.usual;
}

uint64_t forced_planning_thresholds() { return forced_thresholds & ~(bit_of(first_planning_threshold) - 1); }

int64_t chunk_size(int64_t total, int64_t room) {
  const auto chunks = threshold(Threshold::least_chunks);
  return std::max<int64_t>(1, std::min(room, (total + chunks - 1) / chunks));
}

ForcedThresholds::ForcedThresholds(const std::vector<Threshold>& which) : outer_(forced_thresholds) {
  for (const auto one : which) forced_thresholds |= bit_of(one);
}

ForcedThresholds::~ForcedThresholds() { forced_thresholds = outer_; }

std::vector<Threshold> thresholds_of(ThresholdEntry::Regime regime, bool planning) {
  std::vector<Threshold> found;
  for (const auto& [which, entry] : threshold_table()) {
    if (entry.regime == regime && (planning || which < first_planning_threshold)) found.push_back(which);
  }
  return found;
}

}  // namespace harmonium::detail
