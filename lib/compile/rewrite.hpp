#pragma once

#include "ir/program.hpp"

namespace harmonium::detail {

/// Values that are to be computed in another way, as by a node with an algorithm of its own.
using Replacements = std::map<const Node*, Expr>;

/// Copies nodes into a program that is only to be run. Labels are dropped, and products with a vector become
/// pointwise nodes and sums, which fuse with their neighbours.
class Rewriter {
 public:
  Rewriter(Program& target, Replacements replacements)
      : target_(target), replacements_(std::move(replacements)) {}

  const Node* operator()(const Node* node);

  /// Each recorded value that has been met, and its copy.
  std::vector<std::pair<const Node*, const Node*>> recorded;

 private:
  const Node* copy(const Node& node);
  std::optional<Expr> without_product(const Node* x, const Node* matrix);

  Program& target_;
  Replacements replacements_;
  std::map<const Node*, const Node*> copies_;
};

}  // namespace harmonium::detail
