#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// log Σ exp over each run of `size` columns.
Expr log_sum_exp_of_runs(Program& program, const Expr& x, int64_t size);

}  // namespace harmonium::detail
