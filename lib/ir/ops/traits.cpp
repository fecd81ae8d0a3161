#include "ir/ops/traits.hpp"

#include <map>
#include <set>

namespace harmonium::detail {

bool has(const Record::Operation& operation, Trait trait) {
  using enum Trait;
  static const std::map<Trait, std::set<std::string>> names{
      {multiplies, {"mul"}},
      {clones, {"clone"}},
      {detaches, {"detach"}},
      {rereads, {"reread"}},
      {joins, {"cat"}},
      {selects, {"slice", "select", "split", "split_with_sizes", "reread"}},
      {pads_with_zeros, {"tril", "triu", "diag_embed", "block_diag", "im2col"}},
      {looks_up, {"gather", "index_select", "index", "embedding"}},
      {masks, {"index", "masked_select"}},
      {puts, {"index_put"}},
      {scatters, {"scatter", "scatter_add"}},
      {one_hot, {"one_hot"}},
      {searches, {"bucketize"}},
      {matrix_product, {"mm", "bmm"}},
      {may_be_dot, {"dot", "bmm"}},
      {outer_product, {"addr"}},
      {adds_product, {"addmm", "addmv", "baddbmm", "addr", "_sparse_addmm"}},
      {total, {"sum"}},
      {mean, {"mean"}},
      {maximum, {"amax", "max"}},
      {convex, {"logsumexp"}},
      {norm, {"norm", "linalg_vector_norm"}},
      {logarithm, {"log", "log2", "log10"}},
      {times_logarithm, {"xlogy"}},
      {absolute, {"abs"}},
      {rectifies, {"relu"}},
      {leaks, {"leaky_relu"}},
      {clamps, {"clamp", "clamp_min", "clamp_max", "maximum", "minimum"}},
      {compares, {"gt", "ge", "lt", "le"}},
      {keeps_poles, {"nan_to_num"}}};
  return names.at(trait).contains(operation.name);
}

std::string spoken_name(const Record::Operation& operation) {
  return operation.name == "_to_copy"              ? "to"
         : operation.name == "_local_scalar_dense" ? "item"
                                                   : operation.name;
}

}  // namespace harmonium::detail
