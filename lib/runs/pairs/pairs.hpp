#pragma once

#include "harmonium/couplings.hpp"

namespace harmonium::detail {

/// The reference sequence as one row of visible units. A gap that is ignored has no state on.
Tensor reference_row(const Model& model, const Sites& sites);

/// `pair_scores` of the model, around a few of `rows` if there are any, else its reference sequence, else
/// samples.
Tensor scores_of(const SavedModel& saved, const Dataset& rows, const Observer& observer);

/// Booleans, [sites, sites]: which lie within 8 Å. The file has a line for each pair, which begins with two
/// sites from 1 and ends with their distance. Without a third column, it lists the contacts.
Tensor read_contacts(const std::string& file, int64_t sites);

/// Of the pairs more than 4 sites apart, the `count` that score highest, the best first: [count, 2], from 0.
Tensor top_pairs(const Tensor& scores, int64_t count);

/// With tied values at their mean rank, over the entries where both are finite.
double spearman(const Tensor& x, const Tensor& y);

}  // namespace harmonium::detail
