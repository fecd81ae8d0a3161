#pragma once

#include "harmonium/training.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

enum class Pass : uint8_t {
  value,
  gradient,
  penalised_gradient,  ///< With the model's penalty in the loss.
};

/// The same seed gives the same draws, so this is a fixed function of the parameters.
Metrics measure(Model& model, Objective& objective, const VisibleData& data, uint64_t seed, Pass pass,
                int64_t most_rows_at_once = 500);
Metrics start_and_measure(Model& model, Objective& objective, const Dataset& data, uint64_t seed, Pass pass);

/// The loss of each row, in float64 on the CPU. It is the derivative of the summed loss by the row's weight.
Tensor row_losses(Model& model, Objective& objective, const VisibleData& data, uint64_t seed);

/// The rows that a model's `initialise` and an objective's `prepare` see.
Batch starting_sample(const VisibleData& data, uint64_t seed);

/// The loss with the model's penalty, if it has one.
Tensor with_penalty(Model& model, const Batch& batch, const Tensor& loss);

}  // namespace harmonium::detail
