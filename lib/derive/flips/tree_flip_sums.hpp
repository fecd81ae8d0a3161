#pragma once

#include "derive/posterior/subtrees.hpp"

namespace harmonium::detail {

/// log E[exp(step·Σ slopes)] over each unit's subtree, [units, rows], by a kernel. `slopes` is [copies,
/// states], and `steps`, [units, rows], are zero or of one size. It is undefined where the kernel does not
/// serve.
Tensor tree_flip_sums(const Subtrees& subtrees, const Potentials& marginals, const Tensor& slopes,
                      const Tensor& steps);

}  // namespace harmonium::detail
