#pragma once

#include <torch/types.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>

namespace harmonium {

using Tensor = torch::Tensor;
using Generator = at::Generator;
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
