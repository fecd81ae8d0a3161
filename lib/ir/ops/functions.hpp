#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// LibTorch's elementwise function of this name, which must be in the table and take one argument.
Expr called(Program& program, const char* name, const Expr& x);

/// log(1 + exp x). Unlike LibTorch's softplus, it keeps its higher derivatives at large arguments.
Expr softplus_of(Program& program, const Expr& x);

}  // namespace harmonium::detail
