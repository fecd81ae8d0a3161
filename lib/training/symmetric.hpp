#pragma once

#include "harmonium/model.hpp"

// Parameters that couple units in pairs, such as J of [d, d] or [sites, states, sites, states].
namespace harmonium::detail {

/// The side of the square matrix that the first and second halves of the axes make, or 0.
int64_t square_side(const Tensor& x);

/// The lower triangle, row by row. Undefined unless `x` is such a square, on the CPU, and exactly symmetric.
Tensor lower_triangle(const Tensor& x);
/// The reverse, into a contiguous square on the CPU.
void fill_symmetric(const Tensor& square, const Tensor& triangle);

/// Whether the energy sees only the parameter's symmetric part, so that each pair stands in it twice.
bool couples_pairs(Model& model, const Tensor& parameter);

}  // namespace harmonium::detail
