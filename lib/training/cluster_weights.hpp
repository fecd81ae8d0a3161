#pragma once

#include "harmonium/clusters.hpp"
#include "harmonium/objective.hpp"

namespace harmonium::detail {

/// Whether the objective compares each row with its near neighbours alone, by scores or by flips.
bool is_local(const Objective& objective);

/// The ends of a short annealing from a base that is fitted to these rows, with weights of mean 1.
Batch annealed_samples(Model& model, const Batch& rows, Generator& generator);

/// The share of the rows' weight in each cluster, in float64 on the CPU.
Tensor shares_in(const Clusters& clusters, const Batch& rows);
/// How many independent rows the weighted ones are worth.
double effective_rows(const Batch& rows);

/// Where a local objective has fitted rows that lie in separated clusters, this compares the model's samples
/// with them. Returns what is wrong and the remedy, or nothing.
std::string misweighed_clusters(Model& model, const Objective& objective, const Batch& rows, uint64_t seed);

}  // namespace harmonium::detail
