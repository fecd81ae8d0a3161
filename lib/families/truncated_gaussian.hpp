#pragma once

#include "families/forms.hpp"
#include "harmonium/family.hpp"

namespace harmonium::detail {

/// exp(η₀x + η₁x²) on x > 0.
std::unique_ptr<Conditional> truncated_gaussian(const std::vector<Tensor>& natural);
FamilyForms truncated_forms(Naturals given);

/// That on each side of zero, with parameters of its own: the dReLU.
std::shared_ptr<const Family> double_rectified_family();

}  // namespace harmonium::detail
