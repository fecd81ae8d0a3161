#pragma once

#include "analysis/trace.hpp"
#include "derive/energy_structure.hpp"

namespace harmonium::detail {

/// The conditionals that a trace of a layer's units allows. If `opaque`, autograd may differ from the record.
LayerReading read_layer(const UnitTrace& trace, const Layer& layer, Side side, bool opaque);

/// The cheapest exact order in which to sum out coupled hidden units; nothing if the record shows none.
std::optional<LayerReading> find_order(const Provenance& provenance, unsigned trusted, const Layer& layer);

}  // namespace harmonium::detail
