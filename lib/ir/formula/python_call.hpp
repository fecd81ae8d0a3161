#pragma once

#include "ir/formula/formula.hpp"
#include "ir/ops/call.hpp"

namespace harmonium::detail {

/// The operation's name, as people know it.
std::string name_of(const Call& call);
/// A Python function of the call's tensors, which takes and gives masks and indices as floating-point
/// numbers.
std::string python_lambda(const Call& call, size_t output = 0);
/// "$0, $1, …"
std::string python_operands(size_t count);

/// An elementwise call, differentiated by each of the operands listed in `by`.
Formula function_of(const Call& call, const Formulas& operands, const Index& by = {});

}  // namespace harmonium::detail
