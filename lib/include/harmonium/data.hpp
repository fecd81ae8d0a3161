#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harmonium/model.hpp"

namespace harmonium {

namespace detail {
class RowStream;
}

/// What the columns of an alignment are.
struct Sites {
  std::string alphabet;     ///< The letter of each code.
  std::string reference{};  ///< At each site: the letter of the focus sequence, or else of the first, or '-'.
  std::vector<int64_t> numbers{};  ///< Of those residues, counted as in NAME/24-286; 0 for a gap.
  bool focused = false;            ///< Whether a focus sequence chose the sites.
  std::vector<int64_t> columns{};  ///< Of each site, among the `width` columns that are not insertions.
  int64_t width = 0;               ///< Of the alignment, without insertions.
};

/// What is known of a column beyond its values.
struct ColumnType {
  /// What its words are.
  enum class Words : std::uint8_t {
    from_file,  ///< Cells of a text file, so numbers among them may mean that it is damaged.
    text,       ///< Declared as text. They may still be dates or prices.
    category,   ///< Declared as categories.
    ordered     ///< Declared as levels, and listed from the lowest.
  };
  Words words = Words::from_file;  ///< If it has any.
  std::string format{};            ///< How its numbers are spelled if they are not plain, as for dates.
};

/// The version of the rules by which new files are read.
constexpr int latest_reader = 3;

/// A table of examples, in the type that it was stored in. Categorical values are integer codes.
struct Dataset {
  Tensor values{};               ///< [rows, columns]; undefined for pictures of several sizes.
  std::vector<int64_t> shape{};  ///< Of one row: {columns}, {height, width} or {channels, height, width}.
  Tensor labels{};               ///< [rows], or undefined.
  Tensor weights{};              ///< [rows], or undefined. Only their ratios matter.
  std::vector<std::string> column_names{};  ///< From the header; empty if there was none.
  std::vector<std::string> label_names{};   ///< If the labels were text: the name of label 0, 1, ...
  std::vector<Tensor> pictures{};  ///< Pictures of several sizes, which can only be cut into patches.
  /// Like `label_names`, for each column that held text. Columns past its end hold numbers.
  std::vector<std::vector<std::string>> column_words{};
  Tensor source_rows{};          ///< After `split`: the number that each row had before, for messages.
  std::optional<Sites> sites{};  ///< Of an alignment.
  std::vector<ColumnType> column_types{};  ///< Columns past its end have the default.
  /// For libsvm's format, which does not say how wide a row is: the index of the first column.
  std::optional<int64_t> first_index{};
  /// For rows that stay on disk, as `read_splits` can leave them. `values` are then a random sample of them.
  /// `train` goes through the whole stream, and whatever else takes a data set sees the sample.
  std::shared_ptr<const detail::RowStream> stream{};

  Dataset() = default;
  /// One example for each entry of the first axis.
  Dataset(const Tensor& array);

  /// The number of examples.
  int64_t rows() const { return values.defined() ? values.size(0) : std::ssize(pictures); }
  /// Those rows, with their labels and weights.
  Dataset select(const Tensor& row_indices) const;
};

/// How `load_data` reads a file. Most fields are the flag of the same name.
struct ReadOptions {
  bool transpose = false;  ///< The file holds an example in each column.
  /// A column's name, a column's number from 0 (or from −1 backwards), a variable of the file, or another
  /// file.
  std::string labels{};
  std::string weights{};                    ///< Given like `labels`.
  std::vector<std::string> drop_columns{};  ///< Names or numbers.
  bool drop_missing = false;                ///< Leave out rows with NaN, infinity or an empty cell.
  // For text tables; each is found from the text if empty.
  std::string separator{};  ///< One character, "tab" or "space".
  std::string decimal{};    ///< "." or ","
  std::string header{};     ///< "yes" or "no"
  int64_t skip_lines = 0;   ///< Above the table.

  bool text = false;        ///< Keep columns of text as codes, where they would be refused.
  bool empty_rows = false;  ///< Keep a line of separators alone as a row of missing cells, if rows follow it.
  /// Follow each row by this many of the rows before it, the latest first, as a model's context.
  int64_t lags = 0;
  /// A saved model or run sets an earlier one, and so goes on reading files as it did in training.
  int reader = latest_reader;

  // For alignments.
  std::string
      alphabet{};       ///< "protein", "rna", "dna" or the letters themselves; found from the text if empty.
  std::string focus{};  ///< The start of the name of a sequence. Only its own columns are kept.
  bool ignore_gaps = false;  ///< A gap is a missing cell, and not a letter.
  std::string unknown{};  ///< For letters outside the alphabet: "drop" the sequence, the default, or "gap".
  /// A sequence weighs one over the number that are at least this identical to it. 0 gives no weights.
  double identity = 0.8;
  std::optional<Sites> sites{};  ///< Those of a saved model, in place of the first three.

  /// What marks a hole in a text table beside an empty cell: a list with commas, or "none". If it is empty,
  /// the usual marks do, such as NA.
  std::string missing{};
};

/// `source` is a file, FILE:VARIABLE, a folder of PNG pictures or of .npy files, or a named set such as
/// "mnist:test".
Dataset load_data(const std::string& source, const ReadOptions& options = {});

/// The rest, and a random `fraction` of the rows. Those of a stream are at most half of its sample.
std::pair<Dataset, Dataset> split(const Dataset& data, double fraction, uint64_t seed);

/// The whole table as a model's visible units: in its type, with codes made one-hot and weights normalised.
/// Refuses values outside the units' support, by row and column.
Batch to_batch(const Model& model, const Dataset& data);

}  // namespace harmonium
