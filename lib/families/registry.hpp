#pragma once

#include "harmonium/family.hpp"
#include "harmonium/model.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// The families on one support, in the order of their names.
std::vector<std::shared_ptr<const Family>> families_on(const std::string& support);
/// Those that a block may have. Only hidden units can be double rectified, or have a base measure that their
/// support does not fix: the samplers of visible units that are real or positive see the energy alone.
std::vector<std::shared_ptr<const Family>> families_for(const Units& units, bool hidden);

/// The first family of discrete units, counts or levels.
std::shared_ptr<const Family> usual_family(const Units& units);

/// Of visible units.
bool has_base_measure(const Units& units);
/// Whether visible units can be moved along the slope of the energy.
inline bool has_slope(const Units& units) {
  return !units.discrete() && !units.counts() && !has_base_measure(units);
}
/// Whether the score is by this visible block: one that is continuous, and modelled.
bool is_scored(const Model& model, const Block& block);
/// F − log μ(v), so that exp(−F) is proportional to the probability of a visible layer.
Tensor with_base_measure(Tensor free_energy, const Layer& layer, const Tensor& v);
/// The same for the changes in F of adding `step` to each count. They become infinite outside the support.
Tensor with_step_of_measure(const Tensor& differences, const Units& units, const Tensor& x, double step);

/// Refuses a parameter, factor × `values`, that is zero or negative anywhere. NaN passes, to be reported as
/// divergence.
void require_positive(const Tensor& values, const char* name, double factor = 1);

}  // namespace harmonium::detail
