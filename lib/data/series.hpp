#pragma once

#include "harmonium/data.hpp"

namespace harmonium::detail {

/// Each row followed by the `lags` rows before it, the latest first, in columns named "x[-1]", "x[-2]", and
/// so on. The first `lags` rows have no such past and are left out.
Dataset with_lags(const Dataset& series, int64_t lags);

}  // namespace harmonium::detail
