#pragma once

#include "ir/lower.hpp"

namespace harmonium::detail {

/// An operation that reads or makes complex numbers, as real nodes. The result has two parts if it is
/// complex, and otherwise one. Throws an Obstacle if the operation has no such form.
std::vector<Placed> lower_complex(Lowering& lowering);

}  // namespace harmonium::detail
