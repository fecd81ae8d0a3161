#pragma once

#include <functional>

#include "ranks/transport.hpp"

// Work on tensors, shared among the ranks.
namespace harmonium::ranks {

inline bool leads() { return rank() == 0; }

/// `shared` itself in a group of one, and otherwise a different generator for each rank, which it seeds.
Generator own_generator(Generator& shared);

/// Replaces each parameter's gradient by its sum over the ranks. One that no rank has stays undefined.
void sum_gradients(const std::vector<Tensor>& parameters);
/// Gives every rank the first one's values.
void broadcast(const NamedTensors& tensors);

/// Runs `work`, which must not communicate. If it throws an Error on any rank, all throw that Error.
void together(const std::function<void()>& work);
/// The same with only the first rank working.
void on_leader(const std::function<void()>& work);

}  // namespace harmonium::ranks
