#pragma once

#include <future>

#include "rows/row_stream.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// Cuts each epoch into windows: runs of batches whose rows are in memory together, and are shuffled among
/// them. Data without a stream are one window. A window depends only on the seed and the step, so a resumed
/// run needs no other state.
class Windows {
 public:
  struct Span {
    int64_t number = -1;  ///< Counted over all epochs.
    int64_t first_step = 0;
    int64_t batches = 0;

    bool holds(int64_t step) const { return step >= first_step && step < first_step + batches; }
  };

  /// `batches` is the number in an epoch.
  Windows(const Dataset& data, int64_t batches, uint64_t seed);

  bool streams() const { return stream_ != nullptr; }
  Span at(int64_t step) const;
  /// A stream's rows for these batches, checked as `like` was. Another thread goes on to read the next ones.
  VisibleData rows_of(const Span& span, const VisibleData& like);

 private:
  Dataset read(const Span& span) const;

  std::shared_ptr<const RowStream> stream_;
  int64_t batches_;
  int64_t count_;  // In an epoch.
  uint64_t seed_;
  int64_t next_number_ = -1;
  std::future<VisibleData> next_;
};

}  // namespace harmonium::detail
