#pragma once

#include <cstdint>

// log E[exp(sign·Σ slope[copy, state])] for each visible unit, over its copies of the hidden units along a
// tree. This works with probabilities, so a unit's slopes must stay below `largest_tree_change` together.
namespace harmonium::kernels {

/// The rows are padded to a multiple of this.
constexpr int64_t tree_flip_rows = 16;
/// What has underflowed then weighs less than exp(2·300 − 708) of any result.
constexpr double largest_tree_change = 300;

struct TreeFlips {
  int64_t rows;
  int64_t units;
  int64_t states;
  const double* marginals;     ///< [places, states, rows]
  const double* conditionals;  ///< [edges, states, the parent's states, rows]
  const double* rises;         ///< exp(slope), [copies, states]
  const double* falls;         ///< exp(−slope)
  const double* signs;         ///< [units, rows]
  const int64_t* starts;       ///< Of each unit's copies, and then their number.
  const int64_t* parents;      ///< By copy: an earlier copy, or −1.
  const int64_t* tables;       ///< By copy: the place of a root, or else the edge.
};

/// The expectations without their logarithm, [units, rows].
void tree_flip_forward(const TreeFlips& problem, double* masses);

/// Adds the gradients of Σ upstream·log masses by the marginals, the conditionals and the slopes.
void tree_flip_backward(const TreeFlips& problem, const double* upstream, double* by_marginals,
                        double* by_conditionals, double* by_slopes);

}  // namespace harmonium::kernels
