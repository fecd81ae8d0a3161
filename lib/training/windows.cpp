#include "training/windows.hpp"

#include <ATen/Parallel.h>
#include <omp.h>

#include "util/random.hpp"

namespace harmonium::detail {

Windows::Windows(const Dataset& data, int64_t batches, uint64_t seed)
    : stream_(data.stream),
      batches_(batches),
      count_(stream_ ? std::min(batches, 1 + (stream_->rows() - 1) / stream_->window_rows()) : 1),
      seed_(seed) {}

Windows::Span Windows::at(int64_t step) const {
  const auto epoch = step / batches_, window = ((step % batches_ + 1) * count_ - 1) / batches_;
  const auto first = window * batches_ / count_;
  return {epoch * count_ + window, epoch * batches_ + first, (window + 1) * batches_ / count_ - first};
}

Dataset Windows::read(const Span& span) const {
  const auto rows = stream_->rows(), batch = span.first_step % batches_;
  // batch·rows/batches, without the overflow.
  const auto start = [&](int64_t b) { return b * (rows / batches_) + b * (rows % batches_) / batches_; };
  return stream_->read(derive_seed(seed_, Stream::order, span.first_step / batches_), start(batch),
                       start(batch + span.batches) - start(batch));
}

VisibleData Windows::rows_of(const Span& span, const VisibleData& like) {
  // Every window is read in the same way, so that a resumed run rounds as an undisturbed one does.
  const auto start_reading = [this](const Span& wanted, const VisibleData& units) {
    next_number_ = wanted.number;
    next_ = std::async(std::launch::async, [this, wanted, units] {
      at::internal::lazy_init_num_threads();
      omp_set_num_threads(1);  // The other cores are training.
      return units.with_rows(read(wanted));
    });
  };
  if (next_number_ != span.number || !next_.valid()) start_reading(span, like);
  auto rows = next_.get();
  start_reading(at(span.first_step + span.batches), rows);
  return rows;
}

}  // namespace harmonium::detail
