#pragma once

#include "compile/tape.hpp"

namespace harmonium::detail {

/// The tapes of a function and of its gradient, for one back end and one set of leaves that need gradients.
class Passes {
 public:
  /// This adds the gradient's nodes to `program`.
  Passes(Program& program, const Backend& backend, const std::vector<const Node*>& outputs,
         const std::vector<const Node*>& leaves);

  /// Computes the outputs and nothing else.
  const Tape& plain() const { return plain_; }
  /// Computes them, and then what the backward pass reads of the forward one.
  const Tape& saving() const { return saving_.value(); }
  /// The nodes that stand for the outputs' gradients; null for an output that no leaf reaches.
  const std::vector<const Node*>& upstream() const { return upstream_; }
  /// From the gradients of the outputs in `used` to those of the leaves. Unless `saved`, it runs the forward
  /// pass again. A leaf that they do not reach has no result, and is null in the list that comes with the
  /// tape.
  const std::pair<Tape, std::vector<const Node*>>& backward(const std::vector<bool>& used, bool saved);

 private:
  std::vector<const Node*> gradients(const std::vector<bool>& used);

  Program& program_;
  const Backend& backend_;
  std::vector<const Node*> outputs_;
  std::vector<const Node*> leaves_;
  std::vector<const Node*> upstream_;
  Tracked tracked_;
  Nodes saved_;
  Tape plain_;
  std::optional<Tape> saving_;
  std::map<std::pair<std::vector<bool>, bool>, std::pair<Tape, std::vector<const Node*>>> backward_;
};

}  // namespace harmonium::detail
