#pragma once

#include "ir/program.hpp"

// Changes of layout: runs of columns side by side, and another height.
namespace harmonium::detail {

/// The sum of the parts, each in the run of columns that has its start. Adding them one by one would take a
/// pass over the whole width for each.
Expr joined(Program& program, const std::vector<Expr>& parts, const Index& starts, int64_t width);

/// a + c·b as one such node; empty unless each of the two is a run of columns among zeros, or such a node.
std::optional<Expr> joined(Program& program, const Node* a, double c, const Node* b);

/// The entries of each row, in order, with another height.
Expr with_height(Program& program, const Expr& x, int64_t height);

}  // namespace harmonium::detail
