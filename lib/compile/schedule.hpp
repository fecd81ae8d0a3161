#pragma once

#include "backend/backend.hpp"

namespace harmonium::detail {

/// The steps that read rows lie between those that need none, and those that need sums over all of them.
enum class Phase : uint8_t { before_rows, on_rows, after_rows };

struct ScheduledStep {
  Step step;
  Phase phase;
  std::vector<const Node*>
      released{};  ///< The values that it is the last to read. Their memory serves again.
};

/// For each node that must keep autograd's graph, the operands that need gradients.
using Tracked = std::map<const Node*, std::vector<bool>>;

/// The steps that compute `results` from the leaves and from the `given` nodes. Pointwise nodes and sums of
/// one shape that can run at the same time are fused into one region. A cheap node that several regions need
/// is computed in each, and not stored.
std::vector<ScheduledStep> schedule(const std::vector<const Node*>& results, const Nodes& given,
                                    const Tracked& tracked);

/// Whether a pointwise node takes longer to compute again than to store and load.
bool is_costly(const Node& node);

inline OpRole role_of(const Node* node) { return node->op->role(*node); }
inline bool is_view(OpRole role) {
  return role == OpRole::transpose || role == OpRole::slice || role == OpRole::repeat;
}

}  // namespace harmonium::detail
