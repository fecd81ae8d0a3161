#include "analysis/forest.hpp"

#include <deque>

#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {

Forest::Forest(const Index& parent_of_node) : places(parent_of_node.size()) {
  std::vector<Index> children(parent_of_node.size());
  for (int64_t node = 0; const auto parent : parent_of_node)
    (parent < 0 ? nodes : children[parent]).push_back(node++);
  for (size_t first = 0; first < nodes.size();) {
    const auto end = nodes.size();
    Index positions;
    for (auto place = first; place < end; ++place) {
      const auto node = nodes[place], parent = parent_of_node[node];
      places[node] = static_cast<int64_t>(place);
      parents.push_back(parent < 0 ? -1 : places[parent]);
      depths.push_back(std::ssize(levels));
      if (parent >= 0) positions.push_back(places[parent] - static_cast<int64_t>(first) + levels.back());
      std::ranges::copy(children[node], std::back_inserter(nodes));
    }
    above.push_back(!levels.empty() && positions == index_range(0, levels.back()) ? Index() : positions);
    levels.push_back(static_cast<int64_t>(end - first));
    first = end;
  }
}

/// Takes off leaves until only the centres are left. A cycle has none to take off.
std::optional<Forest> Forest::of_edges(int64_t count, const std::vector<std::pair<int64_t, int64_t>>& edges) {
  Index degrees(count), sums(count), parents(count, -1);  // The sum of a leaf's neighbours is its parent.
  for (const auto& [a, b] : edges) {
    ++degrees[a], ++degrees[b];
    sums[a] += b, sums[b] += a;
  }
  std::deque<int64_t> leaves;
  for (int64_t node = 0; node < count; ++node) {
    if (degrees[node] == 1) leaves.push_back(node);
  }
  for (; !leaves.empty(); leaves.pop_front()) {
    const auto leaf = leaves.front();
    if (degrees[leaf] == 0) continue;
    const auto parent = parents[leaf] = sums[leaf];
    degrees[leaf] = 0;
    sums[parent] -= leaf;
    if (--degrees[parent] == 1) leaves.push_back(parent);
  }
  return std::ranges::max(degrees) > 0 ? std::nullopt : std::optional(Forest(parents));
}

HiddenTree::HiddenTree(Layer hidden, Forest trees) : layer(std::move(hidden)), forest(std::move(trees)) {
  Index by_node;
  for (const auto& block : layer) by_node.insert(by_node.end(), block.units.count(), choices(block.units));
  states_of = composed(by_node, forest.nodes);
  states = std::ranges::max(states_of);
}

std::string HiddenTree::describe() const {
  std::vector<std::string> names;
  for (const auto& block : layer) names.push_back("'" + block.name + "'");
  Index children(forest.size());
  for (const auto parent : forest.parents) children[std::max<int64_t>(parent, 0)] += parent < 0 ? 0 : 1;
  int64_t trees = 0;
  bool chains = true;
  for (int64_t place = 0; place < forest.size(); ++place) {
    trees += place < forest.roots() && children[place] > 0 ? 1 : 0;
    chains = chains && children[place] <= (place < forest.roots() ? 2 : 1);
  }
  const auto* kind = chains ? "chain" : "tree";
  return fmt::format("{} along {} of {} units{}", fmt::join(names, " and "),
                     trees == 1 ? fmt::format("a {}", kind) : fmt::format("{} {}s", trees, kind),
                     forest.edges() + trees, trees == 1 ? "" : " in all");
}

Index HiddenTree::indicators_of(size_t block) const {
  int64_t node = 0;
  for (size_t earlier = 0; earlier < block; ++earlier) node += layer[earlier].units.count();
  const auto& units = layer[block].units;
  Index columns;
  for (int64_t unit = 0; unit < units.count(); ++unit) {
    for (auto state = choices(units) - units.states; state < choices(units); ++state)
      columns.push_back(forest.places[node + unit] * states + state);
  }
  return columns;
}

std::vector<Tensor> HiddenTree::blocks_at(const Tensor& indicators) const {
  std::vector<Tensor> blocks;
  for (const auto& block : layer) {
    const double low = low_state(block.units);
    blocks.push_back(low + (1 - low) * indicators.index_select(
                                           1, table_on(indicators_of(blocks.size()), indicators.device())));
  }
  return blocks;
}

}  // namespace harmonium::detail
