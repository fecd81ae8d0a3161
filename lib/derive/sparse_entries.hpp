#pragma once

#include <unordered_map>

#include "ir/program.hpp"

// What each column of a value owes to each of a few sources: its derivatives by some coordinates, or its
// changes under some flips. The pairs are fixed, and only their values have rows.
namespace harmonium::detail {

/// Gives pairs of numbers the numbers 0, 1, … in the order in which they come.
class PairNumbers {
 public:
  int64_t operator()(int64_t a, int64_t b) { return numbers_.try_emplace(a << 32 | b, size()).first->second; }
  /// −1 for a pair that has not come.
  int64_t find(int64_t a, int64_t b) const {
    const auto found = numbers_.find(a << 32 | b);
    return found == numbers_.end() ? -1 : found->second;
  }
  int64_t size() const { return std::ssize(numbers_); }

 private:
  std::unordered_map<int64_t, int64_t> numbers_;
};

/// Entry e belongs to column `columns[e]` and source `sources[e]`. No pair comes twice.
struct SparseEntries {
  std::vector<Index> entries_by_column(int64_t width) const;
  /// Those of out[j] = x[picks[j]], which may be none. Empty picks take all columns.
  int64_t size_when_picked(const Index& picks) const;
  SparseEntries picked(Program& program, const Index& picks) const;
  /// Each entry times its column of `factor`.
  SparseEntries times(Program& program, const Expr& factor) const;
  /// The products at the pairs that both have, which may be none.
  SparseEntries times(Program& program, const SparseEntries& other) const;

  Expr entries;
  Index columns;
  Index sources;
};

/// Their sum. Parts are kept apart while they are few, since joining them takes indexing.
using SparseParts = std::vector<SparseEntries>;
constexpr size_t most_sparse_parts = 4;

SparseEntries merged(Program& program, const SparseParts& parts);
/// Those of out[targets[j]] += x[j].
SparseParts summed(Program& program, SparseParts parts, const Index& targets);

}  // namespace harmonium::detail
