#pragma once

#include "capture/provenance.hpp"
#include "derive/energy.hpp"
#include "ir/selection.hpp"

namespace harmonium::detail {

struct LayerReading;

/// Hidden units that no order sums out, in layers whose units are independent given everything else.
struct Layering {
  /// The columns of each block that a layer holds.
  using Columns = std::vector<Index>;

  /// The first meets v. It is summed out exactly, given the others.
  std::vector<Columns> layers;
  /// Whether the units are discrete and the energy affine in each layer. E[E] under a product of
  /// distributions is then E at their means, as mean field needs.
  bool affine = true;
  /// The continuous blocks that are in no layer, since their conditional has no closed form. They move by
  /// HMC, and the first layer may then be empty.
  std::vector<size_t> by_hmc{};

  /// The layers, in words.
  std::string describe(const Layer& hidden) const;
  bool operator==(const Layering&) const = default;
};

/// Layers that the record vouches for, or else a reading whose obstacle says why there are none. With
/// `opaque` it vouches for nothing, and all blocks move by HMC.
LayerReading find_layers(const Energy& energy, const Provenance& provenance, unsigned trusted,
                         bool opaque = false);

}  // namespace harmonium::detail
