#pragma once

#include <optional>

#include "harmonium/splits.hpp"

namespace harmonium::detail {

/// The step "columns", which turns categories, and perhaps numbers, into codes from 0.
class Columns {
 public:
  enum class Kind : uint8_t { as_it_is, category, binned };
  /// Each bin keeps this many of its own quantiles, which give the shape of the distribution inside it.
  static constexpr int64_t knots = 9;

  explicit Columns(const Preprocessing::Step& step) : step_(&step) {}
  static std::optional<Columns> of(const Preprocessing& preprocessing);

  int64_t count() const { return array("kinds").size(0); }
  Kind kind(int64_t column) const { return static_cast<Kind>(array("kinds")[column].item<int64_t>()); }
  int64_t states(int64_t column) const { return array("states")[column].item<int64_t>(); }
  /// Of each state: a bin's mean, a category's number, or the place of its word in `words`.
  Tensor values(int64_t column) const { return array("values")[column].slice(0, 0, states(column)); }
  /// Empty if the column held numbers.
  std::vector<std::string> words(int64_t column) const;
  /// As an array of bytes, with a zero between words.
  static void keep_words(Preprocessing::Step& step, int64_t column, const std::vector<std::string>& words);

  /// In float64, with NaN for holes. Refuses, by name, a category that is new.
  Tensor encode(const Dataset& data) const;
  Tensor decode(const Tensor& codes) const;
  /// The log density of each row's numbers given their bins, [rows]. It is uniform in a bin, and exponential
  /// in the two that have no end, with the mean that the bin's training cells had.
  Tensor log_density_in_bins(const Dataset& data) const;
  /// Of a binned column whose bins have the probabilities [rows, states or more], at one level for each row.
  Tensor quantile(int64_t column, const Tensor& probabilities, const Tensor& levels) const;

 private:
  const Tensor& array(const char* name) const { return step_->arrays.at(name); }

  const Preprocessing::Step* step_;
};

/// Finds each column's kind. Without `bin_numbers`, only text is coded. Takes out of `data` the columns that
/// tell nothing, such as identifiers.
Preprocessing::Step fit_columns(Dataset& data, const DataSpec& spec, bool bin_numbers);

/// The step "label" is one such column, and keeps its name as the words of a second.
inline std::string label_name(const Preprocessing::Step& step) { return Columns(step).words(1).at(0); }

/// A line for each column, or nothing without that step.
std::vector<std::string> describe_columns(const Preprocessing& preprocessing);

}  // namespace harmonium::detail
