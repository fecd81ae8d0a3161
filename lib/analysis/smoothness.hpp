#pragma once

#include "capture/provenance.hpp"
#include "harmonium/model.hpp"
#include "ir/interval.hpp"

namespace harmonium::detail {

/// A place where the energy is infinite, as a negative power or a logarithm of a value that can reach zero.
struct Pole {
  std::vector<size_t> sites;  ///< That value, each time that it was computed.
  std::string operation;
  bool two_sided;  ///< Whether the value can be negative.
};

/// What a record shows of the energy as a function of its scored units, with no data.
struct Smoothness {
  /// Why the energy is not proved smooth, naming the operation; empty if it is, apart from its poles.
  std::string roughness;
  /// Whether knowing more constants could clear that, as it can for a root of u² + c.
  bool for_want_of_values = false;
  /// They do no harm for as long as they repel.
  std::vector<Pole> poles;
  /// The operation that hides part of the slope from autograd; empty if none does.
  std::string cut;
  /// Whether some step, such as a custom function, could only be tested on data.
  bool unsettled = false;
  std::vector<Interval> ranges;  ///< By value.
};

/// The record must have been made with gradients tracked for v. The contents of `trusted` sources are used.
Smoothness read_smoothness(const Provenance& provenance, unsigned trusted, const Model& model);

}  // namespace harmonium::detail
