#pragma once

#include "files/archive.hpp"
#include "files/bytes.hpp"

// Files that list a matrix's entries. All are read into dense float64 arrays, but for SciPy's own types.
namespace harmonium::detail {

/// Entries at the same place add up.
struct Entries {
  std::vector<int64_t> rows, columns;
  std::vector<double> values;

  void add(int64_t row, int64_t column, double value);
  Tensor dense(int64_t row_count, int64_t column_count) const;
};

/// The members of a .npz that `scipy.sparse.save_npz` wrote, in any of its five layouts.
bool is_scipy_sparse(const Members& members);
Tensor parse_scipy_sparse(const Members& members);

constexpr std::string_view matrix_market_magic = "%%MatrixMarket";
Tensor parse_matrix_market(std::string_view text);

/// Lines of "label index:value ...". Indices count from 1, unless one is 0.
bool is_libsvm(std::string_view text);
/// The values, the labels, and the index of the first column.
std::tuple<Tensor, Tensor, int64_t> parse_libsvm(std::string_view text);

}  // namespace harmonium::detail
