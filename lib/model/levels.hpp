#pragma once

#include "harmonium/model.hpp"

// A model's levels of noise. They are spaced evenly in a coordinate τ, which is log σ² for real units and the
// log-odds of a new draw for discrete ones.
namespace harmonium::detail {

/// The buffer of a model that has declared this range: the lowest level, the highest and the present one,
/// then 1 for each end that is still open, and 1 if an objective over the levels has started on it.
Tensor new_level_state(const NoiseLevels& range);
/// Refuses a model that reads no level.
void require_levels(const Model& model);
/// Refuses modelled units that are neither all real nor all discrete.
void require_units_for_levels(const Model& model);

/// Settles the ends of the range that are open.
void fit_levels(Model& model, const Batch& data);
/// Whether the energy at the higher levels has a meaning.
bool is_trained_over_levels(const Model& model);
void mark_trained_over_levels(Model& model);

/// τ of the lowest level, the highest and the present one, on the model's device.
Tensor level_coordinates(const Model& model);
Tensor level_coordinate(const Model& model, const Tensor& levels);
Tensor level_at(const Model& model, const Tensor& coordinates);

}  // namespace harmonium::detail
