#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// While it lives, this thread runs some of LibTorch's operations as plain arithmetic: those whose own first
/// three derivatives are wrong, missing or NaN somewhere, and those whose structure shows only that way.
class Decompositions {
 public:
  Decompositions();
  Decompositions(const Decompositions&) = delete;
  Decompositions& operator=(const Decompositions&) = delete;
  ~Decompositions();

  /// Whether a call of this operation would now be written out.
  static bool covers(const c10::OperatorHandle& handle);

 private:
  c10::impl::IncludeDispatchKeyGuard included_;
  size_t earlier_;
  bool outer_;
};

}  // namespace harmonium::detail
