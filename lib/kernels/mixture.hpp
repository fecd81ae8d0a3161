#pragma once

#include <cstdint>

// Rows with holes under a mixture whose components are each a Gaussian times independent categories. The
// components lie along the vectors' lanes, and rows with the same holes share a Cholesky factor.
namespace harmonium::kernels {

/// The number of components is a multiple of this.
constexpr int64_t component_block = 8;

struct MixtureArrays {
  int64_t components;
  int64_t reals;
  int64_t categories;
  const int64_t* first_state;       // [categories + 1]
  const double* log_weights;        // [components]
  const double* log_probabilities;  // [states, components]
  const double* probabilities;      // The same.
  const double* means;              // [reals, components]
  const double* covariances;        // [reals, reals, components]
  const double* roots;              // [components, reals, reals], their lower Cholesky factors
};

struct MixtureRows {
  int64_t rows;
  int64_t draws;
  bool with_means;
  const int64_t* order;  // [rows], in which those with the same holes in x follow one another
  const double* x;       // [rows, reals], with NaN for a hole
  const int64_t* codes;  // [rows, categories], with −1 for a hole
  const float* uniform;  // [draws, rows]
  const float* normal;   // [draws, rows, reals]
  // The results. The means and the draws of x are written only in the holes.
  double* log_mass;          // [rows], of the cells that are there
  double* mean_x;            // [rows, reals]
  double* mean_states;       // [rows, states]
  double* drawn_x;           // [draws, rows, reals]
  int64_t* drawn_component;  // [draws, rows]
};

/// Works on the rows at the places [begin, end) of the order.
void condition_mixture(const MixtureArrays& mixture, const MixtureRows& rows, int64_t begin, int64_t end);

}  // namespace harmonium::kernels
