#pragma once

#include "analysis/dependence.hpp"
#include "capture/rearrange.hpp"

// Dependence, followed through views, indexing and their kin.
namespace harmonium::detail {

using ReadDependence = std::function<Dependence(size_t id)>;

/// These are empty where the entries cannot be followed.
std::optional<Dependence> through_view(const Rearranged& step, const ReadDependence& read);
std::optional<Dependence> through_move(const Rearranged& step, const ReadDependence& read);
std::optional<Dependence> through_accumulation(const Rearranged& step, const ReadDependence& read);

/// For a move by an index that can change: each entry is any of those that the index could pick, in `picked`,
/// as `choosers` decide.
struct Lookup {
  Dependence picked;
  Dependence choosers;
};
std::optional<Lookup> through_lookup(const Rearranged& step, const ReadDependence& read);

}  // namespace harmonium::detail
