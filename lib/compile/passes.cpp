#include "compile/passes.hpp"

#include "ir/vjp.hpp"

namespace harmonium::detail {
namespace {

std::vector<const Node*> without_nulls(std::vector<const Node*> nodes) {
  std::erase(nodes, nullptr);
  return nodes;
}

}  // namespace

Passes::Passes(Program& program, const Backend& backend, const std::vector<const Node*>& outputs,
               const std::vector<const Node*>& leaves)
    : program_(program), backend_(backend), outputs_(outputs), leaves_(leaves), plain_(backend, outputs) {
  if (leaves.empty()) return;
  for (const auto* output : outputs) {
    const auto under = nodes_under({output}, [](const Node* node) { return !node->op->flat(); });
    const bool reached = std::ranges::any_of(leaves, [&](const Node* leaf) { return under.contains(leaf); });
    upstream_.push_back(reached ? program.argument(output->has_rows(), output->height, output->width).node
                                : nullptr);
  }
  const auto all = without_nulls(gradients(std::vector(outputs.size(), true)));
  const auto forward = nodes_under({outputs.begin(), outputs.end()});
  const auto is_saved = [&](const Node* node) {
    const auto role = role_of(node);
    return forward.contains(node) && role != OpRole::leaf && !is_view(role) &&
           (plain_.stores(node) || (is_costly(*node) && !node->is_batched()));
  };
  auto results = outputs;
  for (const auto* node : nodes_under({all.begin(), all.end()}, std::not_fn(is_saved))) {
    if (is_saved(node)) results.push_back(*saved_.insert(node).first);
    if (role_of(node) != OpRole::pull_back) continue;
    auto& operands = tracked_[node->operands[0]];
    operands.resize(node->operands[0]->operands.size());
    operands[pulled_operand(*node)] = true;
  }
  saving_.emplace(backend, results, Nodes(), tracked_);
}

std::vector<const Node*> Passes::gradients(const std::vector<bool>& used) {
  Adjoints adjoints;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (used[i] && upstream_[i] != nullptr) seed(program_, adjoints, outputs_[i], upstream_[i]);
  }
  std::vector<const Node*> nodes;
  for (const auto& gradient : vjp(program_, adjoints, leaves_))
    nodes.push_back(gradient.is_zero() ? nullptr : program_.materialise(gradient));
  return nodes;
}

const std::pair<Tape, std::vector<const Node*>>& Passes::backward(const std::vector<bool>& used, bool saved) {
  if (const auto known = backward_.find({used, saved}); known != backward_.end()) return known->second;
  const auto nodes = gradients(used);
  return backward_
      .try_emplace({used, saved}, Tape(backend_, without_nulls(nodes), saved ? saved_ : Nodes(), tracked_),
                   nodes)
      .first->second;
}

}  // namespace harmonium::detail
