#pragma once

#include "ir/program.hpp"

// Sums of products of gathered values, as one node that never stores its terms. Distances to fixed points,
// sums over a graph's edges, products of small matrices and sparse Jacobians all have this form, and so do
// their gradients. The node runs on the CPU only.
namespace harmonium::detail {

/// Column e is value[index[e]], plus offset[e] if there is one. An offset is a constant.
struct IndexedFactor {
  const Node* value;
  Index index;
  const Node* offset = nullptr;
};

constexpr size_t most_indexed_factors = 3;

/// out[targets[e]] += Π factors[e]. The result has the shape of `like`, and is summed along the axes that
/// this lacks.
Expr indexed_products(Program& program, const std::vector<IndexedFactor>& factors, const Index& targets,
                      const Node& like);

}  // namespace harmonium::detail
