#pragma once

#include <optional>

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// A saved model holds no value that fewer rows than this have.
constexpr int64_t fewest_rows_shown = 5;

/// The step "columns", which turns a table's cells into a model's: categories, and perhaps numbers, into
/// codes from 0. The model's columns are the table's, and then one more for each number that has spikes.
///
/// A *spike* is a single value that many cells hold, such as a frequent zero. The extra column is a category
/// that says which spike a cell holds, or 0 for none. At a spike the number itself is missing.
class Columns {
 public:
  /// `real` is a standardised number, or the place of an ordered level.
  enum class Kind : uint8_t { as_it_is, category, binned, real };
  /// Each bin keeps this many of its own quantiles, which give the shape of the distribution inside it.
  static constexpr int64_t knots = 9;

  explicit Columns(const Preprocessing::Step& step) : step_(&step) {}
  static std::optional<Columns> of(const Preprocessing& preprocessing);

  /// Of the table.
  int64_t count() const { return array("kinds").size(0); }
  Kind kind(int64_t column) const { return static_cast<Kind>(entry("kinds", column)); }
  int64_t states(int64_t column) const { return static_cast<int64_t>(entry("states", column)); }
  /// Of each state: a bin's mean, a category's number, or the place of its word in `words`. For a real
  /// column, the only values that it takes, if they are few.
  Tensor values(int64_t column) const { return array("values")[column].slice(0, 0, states(column)); }
  bool is_whole(int64_t column) const { return entry("decimals", column) == 0; }
  /// Whether the training data had rare values that were not kept. A category's last state stands for them.
  bool is_pooled(int64_t column) const { return entry("pooled", column) != 0; }
  /// Empty if the column held numbers.
  std::vector<std::string> words(int64_t column) const { return texts("words", column); }
  /// As in ColumnType.
  std::string format(int64_t column) const;
  /// As an array of bytes, with a zero between them.
  static void keep_texts(Preprocessing::Step& step, const char* name, int64_t column,
                         const std::vector<std::string>& texts);
  /// Of a real column, and 1 for the others.
  Tensor scales() const;
  Tensor spikes(int64_t column) const;
  /// The table's columns that have spikes, in the order of their extra columns.
  std::vector<int64_t> with_spikes() const;
  /// [rules, 3]: a column, another, and the state of that other under which the first is always empty.
  Tensor empty_rules() const;

  /// The data's values in float64, with the words of dates, prices and ordered levels made numbers.
  Tensor numbers(const Dataset& data) const;
  /// The model's columns, in float64, with NaN for holes. Refuses, by name, a category that is new.
  Tensor encode(const Dataset& data) const;
  /// Back to `numbers`, with categories as in `values`.
  Tensor decode(const Tensor& codes) const;
  /// Decoded rows, with each number moved to the nearest that its column can take.
  Tensor rounded(const Tensor& rows) const;
  /// Decoded rows, with NaN where `empty_rules` says so.
  Tensor with_empty_cells(const Tensor& rows) const;
  /// Booleans, [rows, width]: the states that a category may be filled with, beside the `given` codes.
  Tensor possible_states(int64_t column, int64_t width, const Tensor& given) const;

  /// The log density of each row's numbers given their bins, [rows]. It is uniform in a bin, and exponential
  /// in the two that have no end, with the mean that the bin's training cells had.
  Tensor log_density_in_bins(const Dataset& data) const;
  /// Of a binned column whose bins have the probabilities [rows, states or more], at one level for each row.
  Tensor quantile(int64_t column, const Tensor& probabilities, const Tensor& levels) const;

 private:
  const Tensor& array(const char* name) const { return step_->arrays.at(name); }
  /// `otherwise` is for a step that has no such array.
  double entry(const char* name, int64_t column, double otherwise = 0) const {
    return step_->arrays.contains(name) ? array(name)[column].item<double>() : otherwise;
  }
  std::vector<std::string> texts(const char* name, int64_t column) const;
  void encode_category(const Dataset& data, int64_t column, const Tensor& cells) const;

  const Preprocessing::Step* step_;
};

/// The step "label" is one such column, and keeps its name as the words of a second.
inline std::string label_name(const Preprocessing::Step& step) { return Columns(step).words(1).at(0); }

/// Of each state of a category, with "(rare)" for the pooled ones.
std::vector<std::string> category_names(const Columns& columns, int64_t column);
/// A line for each column, or nothing without that step.
std::vector<std::string> describe_columns(const Preprocessing& preprocessing);

}  // namespace harmonium::detail
