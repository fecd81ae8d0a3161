#pragma once

#include <torch/types.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

/// Energy-based models. Start at `Model`, then derive.hpp, `Objective` and `train`.
namespace harmonium {

/// LibTorch's tensor.
using Tensor = torch::Tensor;
/// A source of random numbers, from `make_generator`.
using Generator = at::Generator;
/// Tensors by name.
using NamedTensors = std::map<std::string, Tensor>;

/// Bad input or a refused model. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Prints a warning on standard error, once for each distinct message.
void warn(const std::string& message);

/// A generator whose sequence depends on all 64 bits of `seed`. Copies share their state; use `clone()`.
Generator make_generator(uint64_t seed);

}  // namespace harmonium
