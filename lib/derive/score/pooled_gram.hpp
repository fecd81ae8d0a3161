#pragma once

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// ‖Aₖv + offsetsₖ‖² for each row v and pool k, where Aₖ = C diag(Pₖ) C′. C is [columns, filters], P is
/// [filters, pools] and the offsets are [columns, pools] or undefined. The Aₖ serve all rows, and are
/// symmetric, so half of each is formed. It has first derivatives only.
Tensor pooled_gram(const Tensor& v, const Tensor& C, const Tensor& P, const Tensor& offsets);

/// Whether that is quicker than forming C diag(C′v) P for each row, and its Aₖ are small enough to hold.
bool pooled_gram_pays(int64_t rows, int64_t columns, int64_t filters, int64_t pools);

}  // namespace harmonium::detail
