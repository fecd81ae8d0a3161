#include "backend/frame.hpp"
#include "backend/buffers.hpp"

namespace harmonium::detail {
namespace {

Sizes dense_strides(const Sizes& sizes) {
  return {sizes[0] > 1 ? sizes[1] * sizes[2] : 0, sizes[1] > 1 ? sizes[2] : 0, sizes[2] > 1 ? 1 : 0};
}

Tensor tensor_of(const Value& value, const Node& node, int64_t rows) {
  const auto sizes = sizes_of(node, rows);
  // LibTorch's kernels prefer the strides of a contiguous tensor along axes of size 1.
  Sizes strides = value.strides;
  for (int64_t axis = 2, step = 1; axis >= 0; step *= sizes[axis--])
    strides[axis] = sizes[axis] == 1 ? step : strides[axis];
  if (node.is_batched()) return value.memory.as_strided(sizes, strides, value.offset);
  return value.memory.as_strided(shape_of(node, rows), {strides[node.has_rows() ? 0 : 1], strides[2]},
                                 value.offset);
}

}  // namespace

bool Value::is_dense(const Sizes& sizes) const {
  const auto dense = dense_strides(sizes);
  return (sizes[0] == 1 || strides[0] == dense[0]) && strides[1] == dense[1] && strides[2] == dense[2];
}

Tensor Frame::tensor(const Node* node) const { return tensor_of(values[node->id], *node, rows); }

void Frame::set(const Node* node, const Tensor& tensor) {
  const auto sizes = sizes_of(*node, rows);
  auto strides = dense_strides(sizes);
  if (!tensor.is_contiguous()) {
    const Sizes own{tensor.stride(0), tensor.dim() > 1 ? tensor.stride(-2) : 0, tensor.stride(-1)};
    for (size_t axis = 0; axis < 3; ++axis) strides[axis] = sizes[axis] > 1 ? own[axis] : 0;
  }
  TORCH_INTERNAL_ASSERT(tensor.numel() == c10::multiply_integers(sizes) && tensor.dtype() == options.dtype(),
                        "'", node->origin, "' gave a tensor of another shape or type than its node has");
  values[node->id] = {tensor.requires_grad() ? tensor.tensor_data() : tensor, tensor.storage_offset(),
                      strides};
}

Value& Frame::allocate(const Node* node) {
  const auto sizes = sizes_of(*node, rows);
  return values[node->id] = {buffer_of(c10::multiply_integers(sizes), options), 0, dense_strides(sizes)};
}

std::vector<Tensor> Frame::take(std::vector<Value> taken, const std::vector<const Node*>& nodes,
                                const std::vector<c10::DimVector>& shapes) const {
  std::vector<Tensor> results;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto value = std::move(taken[i]);
    const auto sizes = sizes_of(*nodes[i], rows);
    const bool whole = value.offset == 0 && value.memory.storage().nbytes() ==
                                                c10::multiply_integers(sizes) * value.memory.itemsize();
    results.push_back(whole && value.is_dense(sizes) && value.owns_memory() && !value.memory.is_view()
                          ? value.memory
                          : tensor_of(value, *nodes[i], rows).clone(at::MemoryFormat::Contiguous));
    results.back().unsafeGetTensorImpl()->set_sizes_contiguous(shapes[i]);
  }
  return results;
}

}  // namespace harmonium::detail
