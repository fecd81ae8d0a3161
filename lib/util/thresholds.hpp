#pragma once

#include <cstdint>
#include <map>
#include <vector>

// The sizes at which one piece of code takes over from another that gives the same numbers. Checks and tests
// force them, so that a small model on a few rows runs the code that real sizes use.
namespace harmonium::detail {

/// `threshold_table` has their values.
enum class Threshold : uint8_t {
  // These are read at each call.
  least_chunks,         ///< Into which work that can be split is split.
  least_parallel_work,  ///< Elementary steps for each thread.
  use_kernels,          ///< 0 takes LibTorch's operations in place of our own CPU kernels.
  fuse_regions,         ///< 0 runs tapes as LibTorch's operations, one node at a time.
  least_table_side,     ///< Rows and columns that must share the tables of a product with bits.
  bits_for_each_one,    ///< Bits that are this sparse are multiplied by summing rows.
  always_pool_squares,  ///< 1 shares the forms of pooled squares among the rows even where batched tangents
                        ///< cost less.
  columns_for_each_pooled_filter,  ///< Pools that are this small are summed over the pairs of their filters.
  largest_direct_weight,           ///< Past this, a sum over flips does not exponentiate the weights.
  highest_degree,                  ///< Of an interpolation of flips.
  units_for_each_degree,     ///< With fewer units than this, the flips of a plain function go term by term.
  always_split_weights,      ///< 1 leaves the largest weights out of an interpolation even if they are no
                             ///< outliers.
  most_interpolated_states,  ///< Of a one-hot unit, since each pair of them takes a product.
  least_triangle_side,       ///< Of a symmetric matrix whose Adam moments are held as a triangle.

  // These shape an energy's plan, so another value costs another analysis.
  few_channels,             ///< A convolution from this many to more has its own kernel.
  largest_expression,       ///< Entries of an expression in the parameters that the program computes itself.
  widest_cut,               ///< Columns of a node that is treated as a low-rank part of a Jacobian,
  directions_for_each_cut,  ///< and how many times as many it must read.
  most_colours,
  least_saving_by_colours,  ///< In percent of the passes.
  // How many units a colour must have on average, before passes by colour beat one dense matrix.
  units_for_local_slopes,
  units_for_moved_inputs,
  units_for_moved_couplings,
  units_for_local_couplings,
  most_work_for_sparse,         ///< In percent of the work with passes, up to which Jacobians are sparse.
  least_indexed_terms,          ///< For each row, in a sum of gathered values that takes its own kernel.
  pairs_for_each_local_change,  ///< Of a column and a unit, in a value whose flips are listed one by one.
  most_routes,                  ///< From v to a value. Each pair of them costs a pass.
  most_written_products,        ///< For each row, in a matrix product that is written out entry by entry.
  largest_scatter_matrix,       ///< Entries of a sum by index that may become a dense matrix.
  largest_batched_tangent,      ///< Entries of one row's Jacobian. The general path needs less memory.
  most_planned_states,  ///< Of a group of coupled hidden units; also its Gaussian units and statistics.
};

struct ThresholdEntry {
  /// The code that the forced value selects: that of large sizes, or what serves where that cannot.
  enum class Regime : uint8_t { large, fallback };

  const char* name;
  int64_t usual;
  int64_t forced;  ///< A value that the smallest model crosses.
  Regime regime;
};
const std::map<Threshold, ThresholdEntry>& threshold_table();

/// The value in force in this thread.
int64_t threshold(Threshold which);
/// A bit for each of those that shape a plan and are now forced.
uint64_t forced_planning_thresholds();

inline bool kernels_allowed() { return threshold(Threshold::use_kernels) != 0; }

/// How many of `total` items go into one chunk, if `room` of them fit.
int64_t chunk_size(int64_t total, int64_t room);

/// While it lives, these thresholds have their forced values in this thread.
class ForcedThresholds {
 public:
  explicit ForcedThresholds(const std::vector<Threshold>& which);
  ForcedThresholds(const ForcedThresholds&) = delete;
  ForcedThresholds& operator=(const ForcedThresholds&) = delete;
  ~ForcedThresholds();

 private:
  uint64_t outer_;
};

/// Those of one regime; without `planning`, only those that are read at each call.
std::vector<Threshold> thresholds_of(ThresholdEntry::Regime regime, bool planning);

}  // namespace harmonium::detail
