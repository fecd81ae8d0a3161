#pragma once

#include "ir/calculus.hpp"

namespace harmonium::detail {

/// Terms of F that share nonlinear work, and so are planned together.
struct TermGroup {
  Adjoints summands;    ///< With their weights.
  bool hidden = false;  ///< Whether the hidden units' term is among them.
  Nodes nodes;          ///< All that is nonlinear in v under them.
};

/// Of `rest`, and of the hidden units' term if that has any `natural` parameters.
std::vector<TermGroup> term_groups(Program& program, const Expr& v, const Expr& rest,
                                   const std::vector<Expr>& natural = {});

}  // namespace harmonium::detail
