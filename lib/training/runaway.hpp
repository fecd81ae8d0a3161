#pragma once

#include "harmonium/training.hpp"

namespace harmonium::detail {

/// The term of a contrastive loss that holds mean F(data) − mean F(chains).
inline constexpr auto energy_gap = "energy_gap";

/// How far training has run away while all its numbers are still finite: how much the loss has risen, or how
/// far apart the energies of the data and of the chains are.
struct Runaway {
  /// `width` is that of the visible layer.
  Runaway(const Metrics& first, const Metrics& now, int64_t width);

  /// A model in this state is not kept, though training may yet recover.
  bool suspect() const { return size > 5; }
  bool hopeless() const { return size > 100; }

  double size = 0;  ///< In units of width + 10 + |the starting value|. Sound runs stay near or below 1.
  std::string description;
};

}  // namespace harmonium::detail
