#pragma once

#include "derive/general/general.hpp"

namespace harmonium::detail {

/// Tests on the actual batch whatever the record could not settle, and refuses if it fails. Each test runs on
/// the first batch that it is given, and costs nothing for an energy that the record accounts for.
class BatchChecks {
 public:
  BatchChecks(const GeneralPath& general, const Analysis& analysis)
      : general_(general), analysis_(analysis) {}

  /// That rows are separate, and p(h|v) is as derived.
  void hidden_given(const Tensor& v);
  void visible_given(const Tensor& h);
  /// That autograd gives F's first derivative in v, or its first two and there is no kink.
  void derivatives(const Tensor& v, int order);

 private:
  void once(int test, bool needed, const Tensor& batch, const std::function<void()>& run);

  const GeneralPath& general_;
  const Analysis& analysis_;
  std::set<int> done_;
};

}  // namespace harmonium::detail
