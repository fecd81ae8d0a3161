#pragma once

#include "derive/derivation.hpp"

// The density vanishes at a pole that repels, so integration by parts holds there. At one that attracts it is
// infinite, and score matching is unbounded below.
namespace harmonium::detail {

/// Names the operation behind a pole that attracts at the present parameters; empty if none does.
std::string attracting_pole(Derivation& derivation);
/// The same for a pole that also repels at none of many other parameters, as when its coefficient is fixed.
std::string always_attracting_pole(Derivation& derivation);

}  // namespace harmonium::detail
