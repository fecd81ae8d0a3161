#pragma once

#include "ir/evaluate.hpp"

namespace harmonium::detail {

/// Rows, height and width.
using Sizes = std::array<int64_t, 3>;

inline Sizes sizes_of(const Node& node, int64_t rows) {
  return {node.has_rows() ? rows : 1, node.height, node.width};
}

/// A node's entries, somewhere in a tensor's storage. A view of it costs no call of LibTorch.
struct Value {
  /// Of a step that ran under autograd.
  struct Graph {
    std::vector<Tensor> operands;
    Tensor result;
  };

  Tensor memory{};
  int64_t offset = 0;
  Sizes strides{};  ///< 0 along an axis of size 1.
  std::shared_ptr<const Graph> graph{};

  template <typename T>
  T* data() const {
    return static_cast<T*>(memory.storage().mutable_data()) + offset;
  }
  bool is_dense(const Sizes& sizes) const;
  /// Whether nothing else can read or write the memory.
  bool owns_memory() const { return memory.use_count() == 1 && memory.storage().use_count() == 1; }
};

/// The values of one run of a tape, by the numbers of their nodes.
class Frame {
 public:
  Frame(size_t nodes, int64_t row_count, const torch::TensorOptions& type)
      : values(nodes), rows(row_count), options(type) {}

  Value& operator[](const Node* node) { return values[node->id]; }
  /// As `shape_of` has it.
  Tensor tensor(const Node* node) const;
  /// `tensor` must have the node's shape, or be contiguous with as many entries.
  void set(const Node* node, const Tensor& tensor);
  /// Dense memory for the node, with no contents yet.
  Value& allocate(const Node* node);
  /// The values as tensors of these shapes that share their memory with nothing. Memory that is theirs alone
  /// is not copied.
  std::vector<Tensor> take(std::vector<Value> taken, const std::vector<const Node*>& nodes,
                           const std::vector<c10::DimVector>& shapes) const;

  std::vector<Value> values;
  int64_t rows;
  torch::TensorOptions options;
  Generator* generator = nullptr;
};

}  // namespace harmonium::detail
