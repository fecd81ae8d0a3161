#include "ir/selection.hpp"

#include "util/autograd.hpp"
#include "util/device.hpp"

namespace harmonium::detail {
namespace {

/// `x` with its last axes permuted.
Tensor with_last_axes(const Tensor& x, const Index& order) {
  if (is_range(order)) return x;
  const auto leading = x.dim() - std::ssize(order);
  auto all = index_range(0, leading);
  for (const auto axis : order) all.push_back(leading + axis);
  return x.permute(all);
}

}  // namespace

Index index_range(int64_t start, int64_t count, int64_t step) {
  Index index(count);
  for (int64_t i = 0; i < count; ++i) index[i] = start + i * step;
  return index;
}

Index index_from(const Tensor& integers) {
  const auto dense = integers.contiguous();
  return {dense.const_data_ptr<int64_t>(), dense.const_data_ptr<int64_t>() + dense.numel()};
}

bool is_range(const Index& index) {
  return std::ranges::adjacent_find(index, [](int64_t a, int64_t b) { return b != a + 1; }) == index.end();
}

bool is_injective(const Index& index) {
  std::vector<bool> seen(index.empty() ? 0 : std::ranges::max(index) + 1);
  for (const auto i : index) {
    if (i < 0) continue;
    if (seen[i]) return false;
    seen[i] = true;
  }
  return true;
}

Index starts_of_runs(const Index& index) {
  Index starts;
  const auto size = std::ssize(index);
  for (int64_t j = 0; j < size;) {
    const auto first = starts.emplace_back(j++);
    const int64_t step = j < size && index[first] >= 0 && index[j] == index[first] + 1 ? 1 : 0;
    while (j < size && index[j] == index[j - 1] + step) ++j;
  }
  starts.push_back(size);
  return starts;
}

Index composed(const Index& outer, const Index& inner) {
  if (outer.empty() || inner.empty()) return outer.empty() ? inner : outer;
  Index result;
  result.reserve(inner.size());
  for (const auto i : inner) result.push_back(i < 0 ? -1 : outer[i]);
  return result;
}

Tensor without_repeats(const Tensor& tensor) {
  if (tensor.layout() != torch::kStrided) return tensor.to_dense();
  Tensor compact = tensor;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) == 0 && tensor.size(axis) > 1) compact = compact.narrow(axis, 0, 1);
  }
  return compact;
}

Tensor added_by_index(const Tensor& totals, int64_t axis, const Tensor& index, const Tensor& x) {
  if (is_host(x.device())) return totals.index_add(axis, index, x);
  return totals.movedim(axis, 0).index_put({index}, x.movedim(axis, 0), /*accumulate=*/true).movedim(0, axis);
}

bool Selection::needs_sorted_sums(const Tensor& x) const { return !injective_ && !is_host(x.device()); }

Selection::Selection(Index index, int64_t width)
    : index_(std::move(index)), width_(width), injective_(is_injective(index_)), axes_(find_axes(index_)) {}

std::optional<Selection::Axes> Selection::find_axes(const Index& index) {
  Axes axes{{}, {}, {}, 1};
  Index strides;
  const auto count = std::ssize(index);
  for (int64_t step = 1; step < count; step *= axes.sizes.front()) {
    const auto stride = index[step] - index[0];
    int64_t size = 2;
    while (size * step < count && index[size * step] == index[0] + size * stride) ++size;
    if (stride < 0 || count % (step * size) != 0) return std::nullopt;
    for (int64_t j = step; j < count; ++j) {
      if (j / step % size != 0 && index[j] != index[j - step] + stride) return std::nullopt;
    }
    axes.sizes.insert(axes.sizes.begin(), size);
    strides.insert(strides.begin(), stride);
    if (stride == 0) axes.repeated.push_back(-std::ssize(strides));
  }
  axes.order = index_range(0, std::ssize(strides));
  std::ranges::stable_sort(axes.order, std::greater(), [&](int64_t axis) { return strides[axis]; });
  for (auto axis = axes.order.rbegin(); axis != axes.order.rend(); ++axis) {
    if (strides[*axis] == 0) continue;
    if (strides[*axis] != axes.run) return std::nullopt;
    axes.run *= axes.sizes[*axis];
  }
  return axes;
}

const Tensor& Selection::on(torch::Device device) const {
  if (!tensor_.defined() || tensor_.device() != device) {
    const Differentiating outside_inference;
    tensor_ = torch::tensor(index_, torch::kLong).to(device);
  }
  return tensor_;
}

Tensor Selection::gather(const Tensor& x) const {
  auto shape = x.sizes().vec();
  shape.back() = size();
  if (!axes_ && needs_sorted_sums(x)) return x.movedim(-1, 0).index({on(x.device())}).movedim(0, -1);
  if (!axes_) return x.gather(-1, on(x.device()).expand(shape));
  const auto run = axes_->run == width_ ? x : x.narrow(-1, index_.front(), axes_->run);
  if (axes_->sizes.size() <= 1) return axes_->run == size() ? run : run.expand(shape);

  const auto rank = std::ssize(axes_->sizes);
  Index sizes, inverse(rank);
  for (int64_t k = 0; k < rank; ++k) {
    const auto axis = axes_->order[k];
    sizes.push_back(std::ranges::count(axes_->repeated, axis - rank) > 0 ? 1 : axes_->sizes[axis]);
    inverse[axis] = k;
  }
  auto full = x.sizes().slice(0, x.dim() - 1).vec();
  full.insert(full.end(), axes_->sizes.begin(), axes_->sizes.end());
  return with_last_axes(run.unflatten(-1, sizes), inverse).expand(full).reshape(shape);
}

Tensor Selection::stored(const Tensor& reduced) const {
  const auto& order = axes_.value().order;
  return with_last_axes(reduced, order).flatten(-std::ssize(order));
}

Tensor Selection::scatter(const Tensor& x) const {
  if (!axes_) {
    auto shape = x.sizes().vec();
    shape.back() = width_;
    if (needs_sorted_sums(x)) return added_by_index(x.new_zeros(shape), -1, on(x.device()), x);
    return x.new_zeros(shape).scatter_add_(-1, on(x.device()).expand_as(x), x);
  }
  auto run = x;
  if (axes_->sizes.size() > 1 || !axes_->repeated.empty()) {
    const auto laid = x.unflatten(-1, axes_->sizes);
    run = stored(axes_->repeated.empty() ? laid : laid.sum(axes_->repeated, true));
  }
  if (axes_->run == width_) return run;
  return torch::constant_pad_nd(run, {index_.front(), width_ - index_.front() - axes_->run});
}

Tensor Selection::greatest(const Tensor& x) const {
  if (width_ == 1) return x.amax(-1, true);
  if (axes_ && !axes_->repeated.empty())
    return stored(x.unflatten(-1, axes_->sizes).amax(axes_->repeated, true));
  auto shape = x.sizes().vec();
  shape.back() = width_;
  return x.new_zeros(shape).scatter_reduce_(-1, on(x.device()).expand_as(x), x, "amax", false);
}

}  // namespace harmonium::detail
