#pragma once

#include "capture/provenance.hpp"
#include "ir/interval.hpp"

namespace harmonium::detail {

/// Whether the record shows that, for fixed h and almost any parameters, the energy stays below some bound on
/// a set of v of infinite volume. `ranges` are those of the recorded values.
bool fails_to_confine(const Provenance& provenance, const std::vector<Interval>& ranges);

}  // namespace harmonium::detail
