#pragma once

#include <functional>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium {

/// What Harmonium is told of an elementwise function of your own, such as a special function from another
/// library. Its operands have one shape, and must include every parameter that it reads.
struct OperationRule {
  /// It may leave LibTorch, and must work in float64 too.
  std::function<Tensor(const std::vector<Tensor>& operands)> value;
  /// The derivative by each operand, in terms of LibTorch's operations and of registered ones, since it is
  /// differentiated in turn. If this is empty, autograd differentiates `value`.
  std::function<std::vector<Tensor>(const std::vector<Tensor>& operands)> slopes{};
};

/// A registered function. Energies that call it keep their fast paths, and `check` tests its rule.
class RegisteredOperation {
 public:
  /// The operands are broadcast against each other.
  Tensor operator()(const std::vector<Tensor>& operands) const;
  /// For a function of one operand.
  Tensor operator()(const Tensor& x) const { return (*this)(std::vector{x}); }

 private:
  friend RegisteredOperation register_operation(const std::string& name, OperationRule rule);
  explicit RegisteredOperation(std::string name) : name_(std::move(name)) {}
  std::string name_;
};

/// Call it once for each function, and not inside an energy. The name is an identifier, which messages use.
RegisteredOperation register_operation(const std::string& name, OperationRule rule);

}  // namespace harmonium
