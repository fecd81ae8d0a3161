#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// `program.scatter(terms, targets, width)` by matrix products, if the terms are those of such products and
/// were written with broadcasts, as in Σᵢ xᵢWᵢₖ or Σᵢₖ xᵢWᵢₖyₖ. Up to `most_differences` factors of the form
/// xᵢ − zᵢₖ are multiplied out. One costs as much precision as the difference itself does, and two cost twice
/// as much.
std::optional<Expr> as_matrix_products(Program& program, const Expr& terms, const Index& targets,
                                       int64_t width, int most_differences);

}  // namespace harmonium::detail
