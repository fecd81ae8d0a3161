#pragma once

#include <functional>

#include "harmonium/family.hpp"
#include "harmonium/units.hpp"
#include "structure/formula/formula.hpp"

namespace harmonium::detail {

/// What a `Conditional` computes, as formulas.
struct FamilyForms {
  Formula log_normaliser;
  Formulas moments;  ///< E[Tₛ]
  std::function<Formula(int64_t i, int64_t j)> covariance;
};

/// `name` is applied to the mean before anything else uses it. Throws an Obstacle for a user's family.
FamilyForms family_forms(const Family& family, const Units& units, const Formulas& natural,
                         const std::function<Formula(Formula)>& name = std::identity());

/// log μ(x), or 0.
Formula base_measure_form(const Units& units, Formula x);

Formula softplus_form(Formula x);

}  // namespace harmonium::detail
