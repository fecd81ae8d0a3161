#pragma once

#include "derive/analysis.hpp"
#include "derive/posterior/joint.hpp"

namespace harmonium::detail {

/// The derivation for any energy, by automatic differentiation alone. What needs one evaluation for each
/// visible unit is done in chunks, whose intermediate results are not kept for the backward pass.
class GeneralPath {
 public:
  GeneralPath(Energy energy, std::shared_ptr<Analysis> analysis)
      : energy_(std::move(energy)), analysis_(std::move(analysis)) {}

  Natural hidden_natural(const Tensor& v) const;
  Natural visible_natural(const Tensor& h) const;
  Marginal marginal(const Tensor& v) const;
  /// The same with the layers exchanged.
  Marginal visible_marginal(const Tensor& h) const;
  Tensor hidden_free_energy(const Tensor& h) const {
    const auto [rest, natural] = visible_marginal(h);
    return marginalise(rest, make_conditionals(analysis_->visible_layer, analysis_->visible, natural));
  }
  JointTerms joint_terms(const Tensor& v) const;
  Tensor free_energy(const Tensor& v) const;
  Tensor score(const Tensor& v) const;
  /// Where `columns` is given, the variance and the curvature are sums over these alone.
  ScoreTerms score_terms(const Tensor& v, const Tensor& columns = {}) const;
  /// `columns` lists the columns wanted.
  Tensor flip_differences(const Tensor& v, const Units& units, const Tensor& columns) const {
    return block_differences(v, {"", units, 0}, 1, columns);
  }
  /// As `Derivation::block_differences`. `columns` lists those wanted within the block.
  Tensor block_differences(const Tensor& v, const Block& block, double step, Tensor columns = {}) const;

  const Energy& energy() const { return energy_; }

  /// As `detail::in_chunks`. Each chunk must use the path that it is given, which outlives the model.
  using Chunk =
      std::function<Tensor(const GeneralPath& path, const std::vector<Tensor>& inputs, int64_t index)>;
  Tensor in_chunks(const Chunk& chunk, const std::vector<Tensor>& inputs, int64_t count) const;

 private:
  /// A function of some rows of each input, and of one column number for each of them.
  using PairFunction =
      std::function<Tensor(const GeneralPath& path, const std::vector<Tensor>& rows, const Tensor& column)>;

  BlockEnergy given_visible(const Tensor& v) const;
  BlockEnergy given_hidden(const Tensor& h) const;
  /// `function` at every pair of a row and one of `columns`, [rows, columns, ...]. `order` is the number of
  /// derivatives that it takes.
  Tensor over_pairs(const PairFunction& function, const std::vector<Tensor>& inputs, const Tensor& columns,
                    int order) const;
  Tensor variance_and_curvature(const std::vector<Tensor>& rows, const Tensor& column) const;
  Tensor joint_variance_and_curvature(const std::vector<Tensor>& rows, const Tensor& column) const;

  Energy energy_;
  std::shared_ptr<Analysis> analysis_;
};

}  // namespace harmonium::detail
