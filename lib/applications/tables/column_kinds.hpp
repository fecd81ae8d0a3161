#pragma once

#include "data/coded_columns.hpp"

// What each column of a table is.
namespace harmonium::detail {

/// The values that a column holds, in order, and how often.
struct Tally {
  explicit Tally(const Tensor& cells);

  int64_t cells() const { return sorted.numel(); }
  /// The share of the cells whose value at least this many have.
  double share_in_groups_of(int64_t size) const;

  Tensor sorted;
  std::vector<std::pair<double, int64_t>> distinct;
};

struct TypedColumn {
  enum class Meaning : uint8_t { number, ordered, category, identifier };

  Meaning meaning = Meaning::number;
  Tensor cells;                      ///< In float64: numbers, or places in `words`.
  std::vector<std::string> words{};  ///< If they are ordered, from the lowest.
  std::string format{};              ///< As in ColumnType.
  int64_t decimals = -1;             ///< That the numbers are written with; −1 for many.
  double step = 0;                   ///< They are all multiples of this, unless it is 0.
  bool overruled = false;            ///< Whether --kinds names the column.
};

/// From --kinds, then from the declared types, and then from the cells. Only a `whole_table`, which a model
/// takes as it is, has identifiers, ordered levels, or categories that are numbers.
std::vector<TypedColumn> typed_columns(const Dataset& data, const DataSpec& spec, bool whole_table);

/// Marks the columns whose values name people or things.
void find_identifiers(std::vector<TypedColumn>& columns, const std::vector<std::string>& names);

/// A column's name in small letters, split into its words, as "patientID" into "patient" and "id".
std::vector<std::string> words_of_name(const std::string& name);

/// Finds each column's kind, with `numbers` as that of numbers. Unless that is `as_it_is`, it also pools rare
/// categories, and takes identifiers out of `data`.
Preprocessing::Step fit_columns(Dataset& data, const DataSpec& spec, Columns::Kind numbers);

}  // namespace harmonium::detail
