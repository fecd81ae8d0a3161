#pragma once

#include <vector>

#include "harmonium/core.hpp"

// For an objective that keeps state under `mpirun`. A process alone is a group of one, for which each of
// these is trivial. All ranks must make the same calls in the same order.
/// The processes of one run under `mpirun`.
namespace harmonium::ranks {

/// The number of ranks.
int64_t count();

/// A rank's part of some things. Parts differ in size by at most one.
struct Share {
  int64_t begin;  ///< Its first.
  int64_t end;    ///< One past its last.

  /// How many things it has.
  int64_t size() const { return end - begin; }
  /// Its slice of a tensor.
  Tensor of(const Tensor& all, int64_t axis = 0) const { return all.slice(axis, begin, end); }
};
/// This rank's part of `total` things.
Share share(int64_t total);

/// Refuses fewer things than ranks. `what` is their plural, and `flag` sets their number.
void require_one_each(int64_t total, const char* what, const char* flag);

/// Replaces each tensor by its sum over the ranks, in one message.
void sum(const std::vector<Tensor>& tensors);
/// The ranks' parts, joined along `axis`.
Tensor join_parts(const Tensor& part, int64_t axis = 0);

}  // namespace harmonium::ranks
