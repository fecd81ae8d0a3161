#pragma once

#include "harmonium/couplings.hpp"

namespace harmonium::detail {

/// The reference sequence as one row of visible units. A gap that is ignored has no state on.
Tensor reference_row(const Model& model, const Sites& sites);

/// Whether the model takes a table as it is, with every column as a one-hot unit, and has no hidden units.
bool is_network_of_table(const SavedModel& saved);

/// For such a model, signed edges. For any other, `pair_scores`, around a few of `rows` if there are any,
/// else its reference sequence, else samples.
Tensor scores_of(const SavedModel& saved, const Dataset& rows, const Observer& observer);

/// The number by which the user knows each site: its residue in the focus sequence, or else its column
/// from 1.
Tensor site_numbers(const std::optional<Sites>& sites, int64_t count);

/// Booleans, [sites, sites]: which lie within 8 Å. The file has a line for each pair, which begins with two
/// sites' numbers and ends with their distance. Without a third column, it lists the contacts.
Tensor read_contacts(const std::string& file, const std::optional<Sites>& sites, int64_t count);

/// Of the pairs whose numbers are more than 4 apart, twice as many as there are sites, the highest score
/// first: [pairs, 2], from 0.
Tensor top_pairs(const Tensor& scores, const std::optional<Sites>& sites);

/// With tied values at their mean rank, over the entries where both are finite.
double spearman(const Tensor& x, const Tensor& y);

}  // namespace harmonium::detail
