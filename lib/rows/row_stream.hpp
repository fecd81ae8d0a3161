#pragma once

#include <functional>

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// Rows that stay on disk, and are read a window at a time. Nothing here grows with their number.
class RowStream {
 public:
  struct Source {
    int64_t rows = 0;
    std::vector<int64_t> shape;  ///< Of one row.
    torch::ScalarType type = torch::kFloat;
    /// Fills `into`, [count, columns], with the rows from `first` on. Any thread may call it.
    std::function<void(int64_t first, const Tensor& into)> read;
  };
  /// What is done to each window once it is read. The seed is the window's own.
  using Map = std::function<Dataset(const Dataset& window, uint64_t seed)>;

  explicit RowStream(Source source);

  int64_t rows() const { return source_.rows - std::ssize(left_out_); }
  /// How many to hold at once.
  int64_t window_rows() const { return window_rows_; }
  /// `count` rows from the place `first` of the order that `seed` stands for. An order holds each row once.
  /// It is a random one of blocks of neighbouring rows, of which a window takes some hundreds.
  Dataset read(uint64_t seed, int64_t first, int64_t count) const;

  /// Without these rows, which are numbered as in the source.
  std::shared_ptr<RowStream> without(const Tensor& source_rows) const;
  std::shared_ptr<RowStream> mapped(Map map) const;

  std::string checksum;  ///< Of all the source's rows.

 private:
  Source source_;
  int64_t window_rows_;
  std::vector<int64_t> left_out_;  // In rising order.
  std::vector<Map> maps_;
};

/// Where a random permutation of 0 … size − 1 takes `index`, without a table of it.
int64_t permuted(int64_t index, int64_t size, uint64_t seed);

/// Those of its stream, if it has one.
inline int64_t all_rows(const Dataset& data) { return data.stream ? data.stream->rows() : data.rows(); }
/// Visits each window of the stream, or else the data themselves.
void for_each_window(const Dataset& data, const std::function<void(const Dataset&)>& visit);

}  // namespace harmonium::detail
