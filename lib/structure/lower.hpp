#pragma once

#include "structure/program.hpp"
#include "structure/record.hpp"

namespace harmonium::detail {

/// The recorded result as an expression of width 1 in `inputs`. Whatever depends on the parameters alone
/// becomes a constant whose slot is its number in the record. Throws an Obstacle for anything unrecognised.
Expr lower(Program& program, const Record& record, const std::vector<Expr>& inputs);

}  // namespace harmonium::detail
