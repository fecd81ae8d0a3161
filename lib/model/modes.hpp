#pragma once

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// While it lives, a model is in evaluation mode: dropout is off. Each submodule gets its own mode back.
class Evaluating {
 public:
  explicit Evaluating(Model& model);
  Evaluating(const Evaluating&) = delete;
  Evaluating& operator=(const Evaluating&) = delete;
  ~Evaluating();

 private:
  std::vector<std::pair<torch::nn::Module*, bool>> modes_;
};

/// Turns parameters and buffers that were made in inference mode into tensors that autograd accepts.
void make_state_ordinary(const torch::nn::Module& module);

}  // namespace harmonium::detail
