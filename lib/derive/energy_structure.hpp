#pragma once

#include "analysis/elimination.hpp"
#include "analysis/forest.hpp"
#include "analysis/smoothness.hpp"
#include "derive/energy.hpp"
#include "derive/posterior/layering.hpp"
#include "derive/posterior/natural.hpp"

namespace harmonium::detail {

/// The conditional of one layer, as far as the record shows it.
struct LayerReading {
  /// For each block, the ways to its conditional that the energy's form allows, best first.
  std::vector<std::vector<Fit>> fits;
  std::string obstacle;    ///< Why there are none.
  bool quadratic = false;  ///< Whether the energy is a polynomial of degree 2 at most in the layer.
  bool unsettled = false;  ///< Whether the record cannot vouch for the fits, so that each batch must.

  /// For coupled hidden units. The fits are then those given the units that it enumerates.
  std::shared_ptr<const Elimination> order;
  /// For discrete ones along chains or trees. Small groups have an order too, and then this serves the flips.
  std::shared_ptr<const HiddenTree> tree;
  /// For coupled hidden units that have neither. The fits are then those given the other layers.
  std::shared_ptr<const Layering> layers;

  bool coupled() const { return order || tree || layers; }

  /// Whatever the wording of the obstacles.
  bool agrees_with(const LayerReading& other) const;
};

/// What the recorded operations establish about an energy, for any parameters and any data.
struct EnergyStructure {
  /// From a record of this many rows. Refuses an energy that mixes them.
  EnergyStructure(const Energy& energy, int64_t rows);

  LayerReading hidden;
  LayerReading visible;
  Smoothness smoothness;
  /// Whether some step is out of the record's sight, so that rows and slopes must be checked on each batch.
  bool unsettled = false;
  /// Whether that is more than an unknown operation, which the fast path can run as it is.
  bool hides_steps = false;
  bool reorders_rows = false;
  /// Whether any of this rests on the contents of buffers or other fixed tensors, such as a mask's zeros.
  bool rests_on_contents = false;
};

/// Random states of both layers.
struct States {
  Tensor v;
  std::vector<Tensor> h;
};
States sample_states(const Model& model, int64_t rows, uint64_t seed = 0);

/// `most`, or fewer where that many rows of this energy would take much memory.
int64_t affordable_batch(Model& model, int64_t most);

/// A record on random states, in which autograd follows v.
Record tracked_record(const Energy& energy, int64_t rows, uint64_t seed = 0);

}  // namespace harmonium::detail
