#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// While it lives, this thread runs some of LibTorch's operations as plain arithmetic: those whose own first
/// three derivatives are wrong, missing or NaN somewhere, and those whose structure shows only that way.
class WrittenOut {
 public:
  WrittenOut();
  WrittenOut(const WrittenOut&) = delete;
  WrittenOut& operator=(const WrittenOut&) = delete;
  ~WrittenOut();

  /// Whether a call of this operation would now be written out.
  static bool covers(const c10::OperatorHandle& handle);

 private:
  c10::impl::IncludeDispatchKeyGuard included_;
  size_t earlier_roots_;
};

}  // namespace harmonium::detail
