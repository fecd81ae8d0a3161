// A user's function becomes an operator of LibTorch's dispatcher, so that a record sees it as one step.
#include "capture/registered_operations.hpp"

#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>
#include <torch/utils.h>

#include <mutex>
#include <regex>

#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, OperationRule> rules;
  torch::Library library{torch::Library::FRAGMENT, "registered", std::nullopt, __FILE__, __LINE__};
};

/// It is never destroyed, since a rule may belong to an interpreter that has ended by then.
Registry& registry() {
  static auto* const all = new Registry();
  return *all;
}

Tensor value_of(const std::string& name, at::TensorList operands) {
  const torch::AutoGradMode shows_parameters(!c10::InferenceMode::is_enabled());
  std::vector<Tensor> plain;
  for (const auto& x : operands) plain.push_back(x.detach());
  const auto value = registered_rule(name)->value(plain);
  if (!value.defined() || value.sizes() != plain.front().sizes())
    fail("'{}' must give one entry for each entry of its operands", name);
  if (value.requires_grad())
    fail("'{}' reads a parameter, whose gradient would be lost; pass that as an operand", name);
  return value.to(plain.front().options(), false, /*copy=*/true);
}

std::vector<Tensor> slopes_of(const std::string& name, std::vector<Tensor> operands) {
  const auto& [value, slopes] = *registered_rule(name);
  if (slopes) {
    auto given = slopes(operands);
    if (given.size() != operands.size())
      fail("'{}' has {} operands, but its rule gave {} slopes", name, operands.size(), given.size());
    const bool followed =
        torch::GradMode::is_enabled() && std::ranges::any_of(operands, &Tensor::requires_grad);
    for (const auto& slope : given) {
      if (followed && !slope.requires_grad() && slope.ne(slope.flatten()[0]).any().item<bool>())
        fail(
            "autograd cannot follow the slopes of '{}'; write them with LibTorch's operations, or register "
            "them too",
            name);
    }
    return given;
  }
  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  for (auto& x : operands) x = variable(x);
  const auto result = value(operands);
  if (!result.requires_grad())
    fail("autograd cannot follow '{}'; give its slopes when you register it", name);
  return derivatives(result, operands, differentiable);
}

}  // namespace

struct RegisteredBackward : torch::autograd::Function<RegisteredBackward> {
  static Tensor forward(torch::autograd::AutogradContext* context, at::TensorList operands,
                        const std::string& name) {
    context->save_for_backward(operands.vec());
    context->saved_data["name"] = name;
    return value_of(name, operands);
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      const std::vector<Tensor>& upstream) {
    auto gradients = slopes_of(context->saved_data["name"].toStringRef(), context->get_saved_variables());
    for (auto& slope : gradients) slope = slope * upstream.front();
    gradients.emplace_back();
    return gradients;
  }
};

const OperationRule* registered_rule(const std::string& name) {
  if (!name.starts_with("registered::")) return nullptr;
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().rules.find(name);
  return found == registry().rules.end() ? nullptr : &found->second;
}

}  // namespace detail

RegisteredOperation register_operation(const std::string& name, OperationRule rule) {
  if (!std::regex_match(name, std::regex("[A-Za-z]([A-Za-z0-9_]*[A-Za-z0-9])?")))
    detail::fail("an operation's name must be an identifier that starts and ends without '_', not '{}'",
                 name);
  if (!rule.value) detail::fail("the rule of '{}' needs a value", name);
  auto& [mutex, rules, library] = detail::registry();
  const std::scoped_lock lock(mutex);
  // Models may still call an earlier function of this name.
  auto own = "registered::" + name;
  for (int copy = 2; rules.contains(own); ++copy) own = fmt::format("registered::{}_{}", name, copy);
  rules.emplace(own, std::move(rule));
  library.def((own + "(Tensor[] operands) -> Tensor").c_str());
  library.impl(own.c_str(), c10::DispatchKey::CompositeExplicitAutograd,
               [own](at::TensorList x) { return detail::value_of(own, x); });
  library.impl(own.c_str(), c10::DispatchKey::Autograd,
               [own](at::TensorList x) { return detail::RegisteredBackward::apply(x, own); });
  return RegisteredOperation(own);
}

Tensor RegisteredOperation::operator()(const std::vector<Tensor>& operands) const {
  if (operands.empty()) detail::fail("'{}' needs an operand", name_);
  return c10::Dispatcher::singleton()
      .findSchemaOrThrow(name_.c_str(), "")
      .typed<Tensor(at::TensorList)>()
      .call(operands.size() > 1 ? torch::broadcast_tensors(operands) : operands);
}

}  // namespace harmonium
