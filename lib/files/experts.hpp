#pragma once

#include "files/bytes.hpp"

namespace harmonium::detail {

/// A field of experts in Roth and Black's text format, in float64.
struct Experts {
  Tensor alpha;    ///< [count]
  Tensor filters;  ///< [count, side, side]
};

/// The text holds the side and the count, each tap's x, each tap's y, the weights α, and then the filters.
Experts parse_experts(const std::string& text);

}  // namespace harmonium::detail
