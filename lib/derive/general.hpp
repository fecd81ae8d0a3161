#pragma once

#include "derive/analysis.hpp"

namespace harmonium::detail {

/// The derivation for any energy, by automatic differentiation alone. What needs one evaluation for each
/// visible unit is done in chunks, whose intermediate results are not kept for the backward pass.
class GeneralPath {
 public:
  GeneralPath(Energy energy, std::shared_ptr<const Analysis> analysis)
      : energy_(std::move(energy)), analysis_(std::move(analysis)) {}

  Natural hidden_natural(const Tensor& v) const;
  Natural visible_natural(const Tensor& h) const;
  Marginal marginal(const Tensor& v) const;
  Tensor free_energy(const Tensor& v) const;
  Tensor score(const Tensor& v) const;
  ScoreTerms score_terms(const Tensor& v) const;
  /// `columns` lists the columns wanted.
  Tensor flip_differences(const Tensor& v, const Units& units, const Tensor& columns) const;

  const Energy& energy() const { return energy_; }

 private:
  /// A function of some rows of each input, and of one column number for each of them.
  using PairFunction = std::function<Tensor(const std::vector<Tensor>& rows, const Tensor& column)>;

  BlockEnergy given_visible(const Tensor& v) const;
  /// `function` at every pair of a row and one of `columns`, [rows, columns, ...]. `order` is the number of
  /// derivatives that it takes.
  Tensor over_pairs(const PairFunction& function, const std::vector<Tensor>& inputs, const Tensor& columns,
                    int order) const;
  Tensor variance_and_curvature(const std::vector<Tensor>& rows, const Tensor& column) const;

  Energy energy_;
  std::shared_ptr<const Analysis> analysis_;
};

}  // namespace harmonium::detail
