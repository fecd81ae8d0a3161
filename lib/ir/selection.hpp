#pragma once

#include <optional>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::detail {

using Index = std::vector<int64_t>;

Index index_range(int64_t start, int64_t count, int64_t step = 1);
/// The entries of an int64 tensor on the CPU.
Index index_from(const Tensor& integers);
bool is_range(const Index& index);
/// Whether no entry occurs twice. Negative entries stand for nothing, and do not count.
bool is_injective(const Index& index);
/// Where the runs start in which the index stays the same or counts up, and then its size.
Index starts_of_runs(const Index& index);
/// Whether those are long enough for vectors.
inline bool has_long_runs(const Index& index) {
  return index.size() >= 24 * (starts_of_runs(index).size() - 1);
}
/// outer[inner[j]]. An empty index is the identity, and −1 stays −1.
Index composed(const Index& outer, const Index& inner);

/// `tensor` with each expanded axis cut back to one entry. A sparse one becomes dense.
Tensor without_repeats(const Tensor& tensor);

/// `totals.index_add(axis, index, x)`. On a GPU that adds by atomics, in an order that varies, so this sorts
/// there.
Tensor added_by_index(const Tensor& totals, int64_t axis, const Tensor& index, const Tensor& x);

/// A list of columns among `width`, applied along a tensor's last axis. Slices, permutations of axes and
/// broadcasts are recognised, and run as views and sums, which are many times quicker than indexing.
class Selection {
 public:
  Selection(Index index, int64_t width);

  const Index& index() const { return index_; }
  int64_t size() const { return std::ssize(index_); }
  int64_t width() const { return width_; }
  bool injective() const { return injective_; }
  bool strided() const { return axes_.has_value(); }
  /// If it is strided, the shape in which each axis of the index has a constant step.
  Index sizes() const { return axes_ ? axes_->sizes : Index(); }

  /// out[j] = x[index[j]]
  Tensor gather(const Tensor& x) const;
  /// out[index[j]] += x[j]
  Tensor scatter(const Tensor& x) const;
  /// out[c] = the greatest x[j] with index[j] = c. Every column must occur.
  Tensor greatest(const Tensor& x) const;

 private:
  /// The index as a tensor of `sizes` that is laid over a run of columns.
  struct Axes {
    Index sizes;
    Index order;     // The axes as they are stored, outermost first.
    Index repeated;  // Those of stride 0, counted from the end.
    int64_t run;
  };
  static std::optional<Axes> find_axes(const Index& index);
  /// The run of columns, from a tensor of `sizes` whose repeated axes have been reduced to 1.
  Tensor stored(const Tensor& reduced) const;
  const Tensor& on(torch::Device device) const;
  /// Whether LibTorch's `scatter_add`, which is also the gradient of its `gather`, would race.
  bool needs_sorted_sums(const Tensor& x) const;

  Index index_;
  int64_t width_;
  bool injective_;
  std::optional<Axes> axes_;
  mutable Tensor tensor_;
};

}  // namespace harmonium::detail
