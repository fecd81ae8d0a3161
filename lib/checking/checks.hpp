#pragma once

#include "harmonium/check.hpp"
#include "util/thresholds.hpp"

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
Finding check_registered_rules(Model& model, const Tensor& v, const Tensor& h);
Finding check_visible_conditional(Model& model, const Tensor& h);
/// Holds a loss and its gradient, with these thresholds forced, against the same as they usually run.
void compare_when_forced(const std::vector<Threshold>& forced, const std::function<Tensor()>& loss,
                         const NamedTensors& parameters, Finding& finding);
/// At `h`, where hidden units are sampled.
Finding check_theorem(Model& model, const Tensor& v, const Tensor& h);
/// These need a model that is exact. The first checks the free energy too.
Finding check_hidden_conditional(Model& model, const Tensor& v);
/// With these thresholds forced, the fast path and the general one are both held against the general one as
/// it usually runs.
Finding check_paths(Model& model, const Tensor& v, const Tensor& h, Generator& generator,
                    const std::vector<Threshold>& forced = {});

}  // namespace harmonium::detail
