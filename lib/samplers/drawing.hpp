#pragma once

#include "samplers/mixing.hpp"

// The one routine behind every sample that a user asks for.
namespace harmonium::detail {

struct DrawOptions {
  int64_t draws;           ///< For each row.
  int64_t chains;          ///< For each row, at least.
  int64_t steps;           ///< Of each chain, at least.
  SamplerOptions sampler;  ///< That moves the chains.
  /// If not, the chains are plain: exactly that many and that long, from `start` or else from random states.
  bool temper;
  /// For one row: visible units that are typical of it, [states, visible width]. They may be undefined.
  Tensor start{};
  bool shared = false;  ///< Whether the ranks divide the chains among themselves.
  /// The work after the first chains is limited to this many seconds, and as much again as `repeats` of
  /// those.
  double seconds = 60;
  double repeats = 2;
  std::function<void(double fraction)> on_progress{};
};

struct Drawn {
  Tensor mean;   ///< [rows, visible width]
  Tensor draws;  ///< [draws, rows, visible width]
  Mixing mixing;
  Tensor mixed;  ///< Booleans, [rows], on the CPU.
  // Of the last attempt that any row needed.
  int64_t steps = 0;
  int64_t annealing_steps = 0;
  Tensor step_size{};
  Tensor acceptance{};
};

/// Draws the units that are NaN in each row, given its others. Chains start in each of the modes that a
/// search finds. Where they do not come to agree, they are run for longer, or replaced by annealed chains,
/// whose weights give each mode its share. It goes on until every row has mixed or the budget is spent.
Drawn draw(Model& model, const Tensor& rows, const DrawOptions& options, Generator& generator);

/// What to do about chains that have not mixed, for the end of a message.
constexpr auto remedies_for_mixing =
    "Raise --steps, which also raises the budget; or train with --weight-decay or by sml, which leave "
    "shallower modes; or give --plain for chains of a fixed length, which are no true samples";

}  // namespace harmonium::detail
