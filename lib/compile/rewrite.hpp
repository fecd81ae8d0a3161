#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// Values that are to be computed in another way, as by a node with an algorithm of its own.
using Replacements = std::map<const Node*, Expr>;

/// Copies nodes into a program that is only to be run. Labels are dropped, and products with a vector become
/// pointwise nodes and sums, which fuse with their neighbours.
class Rewriter {
 public:
  /// With `for_host`, it may make nodes that run only on the CPU.
  Rewriter(Program& target, Replacements replacements, bool for_host)
      : target_(target), replacements_(std::move(replacements)), for_host_(for_host) {}

  const Node* operator()(const Node* node);

  /// Each recorded value that has been met, and its copy.
  std::vector<std::pair<const Node*, const Node*>> recorded;

 private:
  const Node* copy(const Node& node);
  const Node* with_indexed_sum(const Node* node);
  std::optional<Expr> without_product(const Node* x, const Node* matrix);

  Program& target_;
  Replacements replacements_;
  bool for_host_;
  std::map<const Node*, const Node*> copies_;
};

}  // namespace harmonium::detail
