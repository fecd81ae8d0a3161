#pragma once

#include <torch/library.h>

#include "util/random.hpp"

// What the files that write operations out have in common.
namespace harmonium::detail {

/// Whether a `Decompositions` lives in this thread.
extern thread_local bool decomposing;

/// While it lives, calls go to LibTorch's own operations.
struct Unwritten {
  c10::impl::ExcludeDispatchKeyGuard excluded{intercepting_key};
};

/// What is known of a result beyond its values, for as long as the `Decompositions` lives and nothing writes
/// to it.
struct Remembered {
  /// The result is a root of `power()`.
  struct Root {
    double order;
    bool positive;  ///< A root that has been scaled may be negative.
    std::function<Tensor()> power;
  };
  /// The result is complex, with these parts. One that is undefined is zero.
  struct Parts {
    Tensor real;
    Tensor imaginary;
  };

  static std::vector<Remembered>& all();
  /// Both members are empty if nothing is known.
  static Remembered of(const Tensor& x);
  /// Each returns `value`.
  static Tensor as(const Tensor& value, Root root);
  static Tensor as(const Tensor& value, Parts parts);

  Tensor value{};
  int64_t version = 0;
  std::optional<Root> root{};
  std::optional<Parts> parts{};
};

/// a·b, where that is complex and the parts of one factor are known; otherwise undefined.
Tensor product_by_parts(const Tensor& a, const Tensor& b);

/// The key is also on wherever draws are fixed, and then calls go through as they are.
template <auto written>
struct IfDecomposing;
template <typename Result, typename... Arguments, Result (*written)(Arguments...)>
struct IfDecomposing<written> {
  static Result call(Arguments... arguments) {
    if (decomposing) return written(arguments...);
    const Unwritten unwritten;
    torch::jit::Stack stack{arguments...};
    operation.value().callBoxed(stack);
    return c10::impl::PopResult<Result>::call(stack);
  }
  static inline std::optional<c10::OperatorHandle> operation;
};

template <auto written>
void decompose(torch::Library& library, const char* name, const char* overload = "") {
  const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow((std::string("aten::") + name).c_str(), overload);
  IfDecomposing<written>::operation = handle;
  library.impl(c10::toString(handle.operator_name()).c_str(), &IfDecomposing<written>::call);
}

}  // namespace harmonium::detail
