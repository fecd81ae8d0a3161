#include "derive/term_groups.hpp"

#include <ranges>

namespace harmonium::detail {

std::vector<TermGroup> term_groups(Program& program, const Expr& v, const Expr& rest,
                                   const std::vector<Expr>& natural) {
  std::vector<TermGroup> groups;
  std::vector<std::vector<Expr>> roots;
  for (const auto& [node, weight] : summands_of(program, rest, v.node->inputs).weights) {
    groups.push_back({{{node, weight}}, false, {}});
    roots.push_back({node});
  }
  if (!natural.empty()) {
    groups.push_back({{}, true, {}});
    roots.push_back(natural);
  }
  std::vector<Expr> all;
  for (const auto& own : roots) std::ranges::copy(own, std::back_inserter(all));
  Nodes bent;
  const auto is_bent = [&](const Node* node) { return bent.contains(node); };
  const auto nodes = nodes_under(all, &Node::has_rows);
  for (const auto* node : std::views::reverse(nodes)) {
    if (node->has_rows() && !node->is_input() &&
        (std::ranges::any_of(node->operands, is_bent) || own_degree(*node, v.node->inputs) > 1))
      bent.insert(node);
  }

  std::vector<TermGroup> joined;
  for (size_t i = 0; auto& group : groups) {
    group.nodes = nodes_under(roots[i++], is_bent);
    std::erase_if(group.nodes, std::not_fn(is_bent));
    std::erase_if(joined, [&](const TermGroup& other) {
      if (std::ranges::none_of(other.nodes, [&](const Node* node) { return group.nodes.contains(node); }))
        return false;
      group.summands.insert(other.summands.begin(), other.summands.end());
      group.nodes.insert(other.nodes.begin(), other.nodes.end());
      return true;
    });
    joined.push_back(std::move(group));
  }
  return joined;
}

}  // namespace harmonium::detail
