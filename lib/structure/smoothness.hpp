#pragma once

#include "harmonium/units.hpp"
#include "structure/interval.hpp"
#include "structure/provenance.hpp"

namespace harmonium::detail {

/// What a record shows of the energy as a function of v, with no data.
struct Smoothness {
  /// Why the energy may have a kink, a jump or a pole, naming the operation; empty if it has none.
  std::string roughness;
  /// Whether knowing more constants could clear that, as it can for a root of u² + c.
  bool for_want_of_values = false;
  /// The operation that hides part of the slope from autograd; empty if none does.
  std::string cut;
  /// Whether some step, such as a custom function, could only be tested on data.
  bool unsettled = false;
  std::vector<Interval> ranges;  ///< By value.
};

/// The record must have been made with gradients tracked for v. The contents of `trusted` sources are used.
Smoothness read_smoothness(const Provenance& provenance, unsigned trusted, const Layer& visible,
                           const Layer& hidden);

}  // namespace harmonium::detail
