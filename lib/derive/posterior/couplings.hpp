#pragma once

#include "analysis/forest.hpp"
#include "capture/provenance.hpp"
#include "derive/energy.hpp"

// Which hidden units an energy couples.
namespace harmonium::detail {

/// Whether moving each of `count` units, from `first` on, changes the energy's slope in each unit of the
/// hidden layer, at some random parameters. It can miss a coupling, and is only a proposal. On the CPU.
Tensor seen_couplings(const Energy& energy, int64_t first, int64_t count);

/// Null unless the hidden units are discrete, and the record shows that their couplings form a forest.
std::shared_ptr<const HiddenTree> find_tree(const Energy& energy, const Provenance& provenance,
                                            unsigned trusted);

}  // namespace harmonium::detail
