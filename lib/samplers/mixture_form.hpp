#pragma once

#include "harmonium/mixture_form.hpp"

namespace harmonium::detail {

/// Whether `mixture_form` would find one.
bool has_mixture_form(Model& model);

/// E[v|h] of each component, [components, width].
Tensor component_means(const MixtureForm& form, const Layer& visible);

/// The mean and then `draws` draws of the units of `v` that are NaN, [1 + draws, rows, width], like `v`.
Tensor conditioned(const MixtureForm& form, const Layer& visible, const Tensor& v, int64_t draws,
                   Generator& generator);

}  // namespace harmonium::detail
