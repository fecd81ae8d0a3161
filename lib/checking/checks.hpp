#pragma once

#include "harmonium/check.hpp"

// Each check runs on a float64 model at its present parameters.
namespace harmonium::detail {

/// The worst disagreement found so far.
struct Finding {
  double error = 0;
  std::string where;
  std::string skipped;  ///< If not empty, why nothing could be compared.

  /// Notes the worst entry of |actual − expected| − slack, relative to `scale`. NaN is the worst of all.
  void compare(const std::string& name, const Tensor& actual, const Tensor& expected, double scale,
               const Tensor& slack = {});
  /// The same, relative to the largest expected entry or to 1.
  void compare(const std::string& name, const Tensor& actual, const Tensor& expected);
};

/// "W[2, 0]" for an index into the flattened tensor.
std::string entry_name(const std::string& name, c10::IntArrayRef shape, int64_t flat_index);

Finding check_gradient(Model& model, Objective& objective, const Batch& batch, Generator& generator);
Finding check_visible_conditional(Model& model, const Tensor& h);
/// At `h`, where hidden units are sampled.
Finding check_theorem(Model& model, const Tensor& v, const Tensor& h);
/// These need a model that is exact. The first checks the free energy too.
Finding check_hidden_conditional(Model& model, const Tensor& v);
Finding check_paths(Model& model, const Tensor& v, const Tensor& h, Generator& generator);

}  // namespace harmonium::detail
