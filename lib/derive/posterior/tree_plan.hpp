#pragma once

#include "analysis/forest.hpp"
#include "ir/program.hpp"

namespace harmonium::detail {

/// E = rest − Σ unary[place, s] − Σ pairs[edge, s, t], laid out as for `potentials_of`.
struct TreeTables {
  Expr rest;
  Expr unary;
  Expr pairs;
};

/// `h` has the input of each hidden block. Throws an Obstacle if the program does not show the tables.
TreeTables plan_tables(Program& program, const Expr& energy, const std::vector<Expr>& h,
                       const HiddenTree& tree);

}  // namespace harmonium::detail
