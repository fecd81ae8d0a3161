#pragma once

#include "compile/function.hpp"
#include "harmonium/family.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// Σₖ Φ(η[row, k] + sign[row, d]·step[d, k]) − Φ(η[row, k]) as a pairwise reduction: one fused region over
/// [rows, moves, units] that stores none of its terms. Its gradient is a region of the same kind.
class PairwiseFlips {
 public:
  PairwiseFlips(std::shared_ptr<const Family> family, Block block)
      : family_(std::move(family)), block_(std::move(block)) {}

  /// [rows, moves]. An undefined step is zero. The result is undefined unless the family writes Φ as a
  /// pointwise expression.
  Tensor operator()(const std::vector<Tensor>& natural, const std::vector<Tensor>& steps,
                    const Tensor& signs);

 private:
  std::shared_ptr<CompiledFunction> compile(const std::vector<bool>& moving, int64_t moves) const;

  std::shared_ptr<const Family> family_;
  Block block_;
  std::map<std::pair<std::vector<bool>, int64_t>, std::shared_ptr<CompiledFunction>> compiled_;
};

}  // namespace harmonium::detail
