#pragma once

#include "derive/derivation.hpp"

namespace harmonium::detail {

/// E[v|h] of real visible units that are coupled, with first derivatives. Refuses an energy that is not
/// quadratic in them.
Tensor gaussian_mean(const Derivation& derivation, const Tensor& h);

}  // namespace harmonium::detail
