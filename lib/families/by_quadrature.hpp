#pragma once

#include <functional>

#include "harmonium/family.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// Elementwise functions of a unit.
using Statistics = std::function<std::vector<Tensor>(const Tensor& x)>;

/// A family of single units with any statistics. Its normaliser and its moments are sums over a lattice about
/// the modes, or over the levels of an ordered unit.
class QuadratureFamily : public Family {
 public:
  /// The statistics must be linearly independent, also of a constant.
  QuadratureFamily(std::string name, Units units, Statistics statistics);

  std::string name() const override { return name_; }
  std::string support() const override { return units_.support; }
  std::vector<Tensor> statistics(const Tensor& x) const override { return statistics_(x); }
  std::vector<double> probe_points() const override { return probe_points_; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural, int64_t states) const override;

  /// Points inside the support, one more than there are statistics, whose values settle a function's
  /// coefficients well.
  const Tensor& fitting_points() const { return fitting_points_; }

 private:
  std::string name_;
  Units units_;
  Statistics statistics_;
  std::vector<double> probe_points_;
  Tensor fitting_points_;
};

/// Points of ordinary size, all over the support.
Tensor typical_points(const Units& units);

/// For an angle: von Mises's, and then those with more harmonics.
std::vector<std::shared_ptr<const Family>> circular_families();
/// exp(ηx) over ordered levels or an interval.
std::shared_ptr<const Family> tilted_family(const Units& units);
/// The family with these statistics, which is the same object whenever they have the same values.
std::shared_ptr<const Family> family_with(const std::string& name, const Units& units,
                                          const Statistics& statistics);

}  // namespace harmonium::detail
