#pragma once

#include "structure/program/program.hpp"

namespace harmonium::detail {

/// Whether the node sums all the columns of its operand.
bool is_row_sum(const Node& node);

/// Whether each column of the node is its operand's only one.
bool is_broadcast(const Node& node);

}  // namespace harmonium::detail
