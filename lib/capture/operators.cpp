#include "capture/operators.hpp"

#include <set>
#include <unordered_map>

namespace harmonium::detail {
namespace {

KnownOperator described(const c10::OperatorHandle& handle) {
  // The steps inside these would mislead: they read out a number to check it, or have kinks that cancel.
  static const std::set<std::string> whole{"celu",   "elu",  "hardsigmoid", "logaddexp",
                                           "logdet", "mish", "one_hot"};
  static const std::set<std::string> arithmetic{"add", "div", "mul", "rsub", "sub"};
  const auto& [full_name, overload] = handle.operator_name();
  auto name = full_name.substr(full_name.starts_with("aten::") ? 6 : 0);
  const bool stays_whole = whole.contains(name);
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  const bool wraps = arithmetic.contains(name) && overload == "Scalar";
  return {handle,
          wraps ? c10::Dispatcher::singleton().findSchemaOrThrow(full_name.c_str(), "Tensor") : handle,
          wraps,
          name,
          handle.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd),
          stays_whole};
}

}  // namespace

const KnownOperator* known_operator(const at::RecordFunction& call) {
  // By the address of the name in its schema. Only LibTorch's own operators are sure to keep theirs.
  thread_local std::unordered_map<const char*, KnownOperator> own;
  thread_local std::optional<KnownOperator> other;
  if (const auto found = own.find(call.name()); found != own.end()) return &found->second;
  const auto name = call.operator_name();
  const auto handle = name ? c10::Dispatcher::singleton().findOp(*name) : std::nullopt;
  if (!handle) return nullptr;
  const bool lasts =
      call.name() == handle->schema().name().c_str() && handle->schema().name().starts_with("aten::");
  return lasts ? &own.emplace(call.name(), described(*handle)).first->second
               : &other.emplace(described(*handle));
}

}  // namespace harmonium::detail
