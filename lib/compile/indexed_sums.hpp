#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// A sum, by index or along the height, in terms of `indexed_products`. Empty unless that spares storing
/// gathered values.
std::optional<Expr> as_indexed_sum(Program& program, const Node& sum);

}  // namespace harmonium::detail
