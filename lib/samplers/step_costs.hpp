#pragma once

#include "derive/derivation.hpp"

// Rough times on an ordinary processor, for one chain among many. They come from the energy's operations and
// not from a clock, so a seed gives the same result on any machine, however busy it is.
namespace harmonium::detail {

double seconds_for_a_row(Derivation& derivation, Quantity quantity);
/// Of a transition by one of `SamplerOptions`'s methods.
double seconds_for_a_move(Derivation& derivation, const std::string& method, int64_t leapfrog_steps);

}  // namespace harmonium::detail
