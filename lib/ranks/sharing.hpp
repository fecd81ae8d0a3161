#pragma once

#include <functional>

#include "harmonium/core.hpp"
#include "ranks/transport.hpp"

// Work on tensors, shared among the ranks.
namespace harmonium::detail::ranks {

inline bool leads() { return rank() == 0; }

/// A rank's part of some things. Parts differ in size by at most one.
struct Share {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  Tensor of(const Tensor& all, int64_t axis = 0) const { return all.slice(axis, begin, end); }
};
Share share(int64_t total);

/// Refuses fewer things than ranks. `what` is their plural, and `flag` sets their number.
void require_one_each(int64_t total, const char* what, const char* flag);

/// Replaces each tensor by its sum over the ranks, in one message.
void sum(const std::vector<Tensor>& tensors);
/// The same for the parameters' gradients. One that no rank has stays undefined.
void sum_gradients(const std::vector<Tensor>& parameters);
/// The ranks' parts, joined along `axis`.
Tensor join_parts(const Tensor& part, int64_t axis = 0);
/// Gives every rank the first one's values.
void broadcast(const NamedTensors& tensors);

/// Runs `work`, which must not communicate. If it throws an Error on any rank, all throw that Error.
void together(const std::function<void()>& work);
/// The same with only the first rank working.
void on_leader(const std::function<void()>& work);

}  // namespace harmonium::detail::ranks
