#pragma once

#include <mutex>

#include "compile/passes.hpp"
#include "compile/rewrite.hpp"

namespace harmonium::detail {

struct Output {
  Expr value;
  bool drops_width = false;  ///< For a width of 1: the tensor is [rows], or a scalar.
  bool detached = false;
};

/// Some values of a program as a function of its inputs, of which the first has rows, and of the recorded
/// constants. A call is one step of autograd, which owns what its forward pass saw. Its backward pass is a
/// tape too. Higher derivatives run the same nodes as LibTorch's operations.
class CompiledFunction : public std::enable_shared_from_this<CompiledFunction> {
 public:
  CompiledFunction(const std::shared_ptr<Program>& source, const std::vector<Expr>& inputs,
                   const std::vector<Output>& outputs, const Replacements& replacements = {},
                   bool for_host = false);

  std::vector<Tensor> operator()(Constants& constants, const std::vector<Tensor>& inputs);

  /// A sampler's sweeps: `count` calls without gradients, whose outputs are the first inputs of the next.
  std::vector<Tensor> iterate(Constants& constants, const std::vector<Tensor>& inputs, int64_t count,
                              Generator* generator = nullptr);

  /// The tapes of the values, and of their gradient by the recorded values that need one.
  std::string text(Constants& constants);

 private:
  friend void accumulate_gradients(const Tensor& loss);
  struct Call;
  struct Differentiated;

  /// The inputs, and then the recorded values.
  std::vector<Tensor> leaves_of(Constants& constants, const std::vector<Tensor>& inputs) const;
  Passes& passes_for(torch::Device device, const std::vector<bool>& tracked);
  /// A frame in which the leaves are set, and the tape has run as far as the rows.
  Frame started(const Tape& tape, Constants& constants, const std::vector<Tensor>& leaves, bool keep) const;
  /// Whatever else the frame holds is dropped, but for the results of `tape` after the outputs.
  std::vector<Tensor> take_outputs(const Tape& tape, Frame& frame) const;
  c10::DimVector shape_of_output(size_t i, int64_t rows) const;
  std::vector<Tensor> by_aten(const std::vector<Tensor>& leaves) const;

  std::shared_ptr<const Program> source_;
  std::vector<const Node*> source_leaves_;
  std::vector<Output> source_outputs_;
  Program program_;
  std::vector<const Node*> leaves_;
  std::vector<const Node*> outputs_;
  size_t forward_nodes_;
  std::mutex compiling_;  // A backward pass may run in any thread.
  std::map<std::pair<const Backend*, std::vector<bool>>, Passes> passes_;
};

/// As `loss.backward()`. Where the loss is one compiled step away from parameters that have no hooks, it runs
/// that step's tape itself, since starting autograd's engine takes as long as the tape of a small model.
void accumulate_gradients(const Tensor& loss);

}  // namespace harmonium::detail
