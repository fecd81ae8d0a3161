#pragma once

#include "harmonium/units.hpp"
#include "ir/selection.hpp"

namespace harmonium::detail {

/// Rooted trees, laid out by depth, so that a pass along them takes one step for each level. A node's *place*
/// is its number in that order. The roots come first, and the edge above place p is edge p − roots.
struct Forest {
  /// From the parent of each node, which is −1 for a root.
  explicit Forest(const Index& parent_of_node);

  /// The trees that have these edges, each rooted at its centre, which makes the levels fewest. Empty if the
  /// edges close a cycle.
  static std::optional<Forest> of_edges(int64_t count, const std::vector<std::pair<int64_t, int64_t>>& edges);

  int64_t size() const { return std::ssize(nodes); }
  int64_t roots() const { return levels.front(); }
  int64_t edges() const { return size() - roots(); }

  Index nodes;    ///< By place.
  Index places;   ///< By node.
  Index parents;  ///< The place of each place's parent, or −1.
  Index depths;   ///< By place.
  Index levels;   ///< The number of places at each depth.
  /// For each level, where its parents are within the level above. Empty if each is at its child's position.
  std::vector<Index> above;
};

/// Discrete hidden units whose couplings form chains or trees. The nodes are the units of all blocks, in
/// turn.
struct HiddenTree {
  HiddenTree(Layer hidden, Forest trees);

  /// The order, in words.
  std::string describe() const;
  bool operator==(const HiddenTree& other) const {
    return forest.nodes == other.forest.nodes && forest.parents == other.forest.parents;
  }

  /// Indicators of the units' states have `states` columns for each place. These are the ones that a block's
  /// columns stand for; a bit or a spin has that of its high state.
  Index indicators_of(size_t block) const;
  /// The hidden blocks at these indicators, or at their means, [rows, places · states].
  std::vector<Tensor> blocks_at(const Tensor& indicators) const;

  Layer layer;
  Forest forest;
  int64_t states = 0;  ///< The most that a unit has. A unit's states of a higher number are impossible.
  Index states_of;     ///< By place.
};

}  // namespace harmonium::detail
