#pragma once

#include "derive/posterior/layering.hpp"
#include "derive/view.hpp"

namespace harmonium::detail {

/// The same energy with one of its layers as the only hidden units. All other units count as visible: v, and
/// after it what is left of each hidden block. So whatever is derived for independent units holds for the
/// layer. In a deep Boltzmann machine, the view of the odd layers is an RBM.
class LayerView : public View {
 public:
  LayerView(Model& whole, const Layering::Columns& columns);

  Tensor energy(const Tensor& given, const Hidden& h) override;

  /// This model's visible layer, from the units of the whole.
  Tensor given(const Tensor& v, const std::vector<Tensor>& h) const;
  /// Writes this model's hidden layer into the hidden blocks of the whole.
  void put_own(std::vector<Tensor>& h, const Tensor& own) const;
  /// The same for its visible layer. Returns v.
  Tensor put_given(std::vector<Tensor>& h, const Tensor& given) const;

 private:
  /// Some of a block of the whole, and its place in one of this model's layers.
  struct Piece {
    size_t block;
    int64_t offset;
    int64_t width;
    Tensor columns;  ///< Undefined for all.
  };
  void add_piece(std::vector<Piece>& pieces, Layer& layer, size_t block, const Index& columns);
  static void put(std::vector<Tensor>& h, const std::vector<Piece>& pieces, const Tensor& flat);

  std::vector<Piece> own_;
  std::vector<Piece> others_;
  std::vector<Tensor> places_;  // For a split block: where each column is among [others, own].
};

}  // namespace harmonium::detail
