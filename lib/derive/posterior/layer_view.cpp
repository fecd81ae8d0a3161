#include "derive/posterior/layer_view.hpp"

#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {

LayerView::LayerView(Model& whole, const Layering::Columns& columns) : View(whole), places_(columns.size()) {
  const Differentiating outside_inference;
  auto [visible, hidden] = ModelCache::layers_of(*this);
  visible = whole.visible_layer();
  ModelCache::of(*this)->scored_columns = width(whole.modelled_layer());
  for (size_t block = 0; block < columns.size(); ++block) {
    Index rest;
    std::ranges::set_difference(index_range(0, whole.hidden_layer()[block].units.width()), columns[block],
                                std::back_inserter(rest));
    add_piece(own_, hidden, block, columns[block]);
    add_piece(others_, visible, block, rest);
    if (rest.empty() || columns[block].empty()) continue;
    places_[block] = register_buffer(fmt::format("places{}", block),
                                     torch::cat({others_.back().columns, own_.back().columns}).argsort());
  }
}

void LayerView::add_piece(std::vector<Piece>& pieces, Layer& layer, size_t block, const Index& columns) {
  if (columns.empty()) return;
  const auto& [name, units, offset] = whole_.hidden_layer()[block];
  const auto count = std::ssize(columns);
  pieces.push_back(
      {block, width(layer), count,
       count == units.width() ? Tensor() : torch::tensor(columns).to(tensor_options().device())});
  auto own = units;
  own.shape = {count / units.states};
  layer.push_back({name, own, width(layer)});
}

Tensor LayerView::energy(const Tensor& given, const Hidden& h) {
  const auto& hidden = whole_.hidden_layer();
  std::vector<Tensor> blocks(hidden.size());
  for (const auto& [block, offset, count, columns] : others_) blocks[block] = given.narrow(1, offset, count);
  for (const auto& piece : own_) {
    auto& block = blocks[piece.block];
    const auto own = h[hidden[piece.block].name].flatten(1);
    block = block.defined() ? torch::cat({block, own}, 1).index_select(1, places_[piece.block]) : own;
  }
  // An energy may count on a contiguous v.
  const auto v = given.narrow(1, 0, width(whole_.visible_layer())).clone(torch::MemoryFormat::Contiguous);
  return whole_.energy(v, Hidden(hidden, blocks));
}

Tensor LayerView::given(const Tensor& v, const std::vector<Tensor>& h) const {
  std::vector parts{v};
  for (const auto& [block, offset, count, columns] : others_)
    parts.push_back(columns.defined() ? h[block].index_select(1, columns) : h[block]);
  return join_blocks(parts);
}

void LayerView::put(std::vector<Tensor>& h, const std::vector<Piece>& pieces, const Tensor& flat) {
  for (const auto& [block, offset, count, columns] : pieces) {
    const auto values = flat.narrow(1, offset, count);
    h[block] = columns.defined() ? h[block].index_copy(1, columns, values) : values;
  }
}

void LayerView::put_own(std::vector<Tensor>& h, const Tensor& own) const { put(h, own_, own); }

Tensor LayerView::put_given(std::vector<Tensor>& h, const Tensor& given) const {
  put(h, others_, given);
  return given.narrow(1, 0, width(whole_.visible_layer())).contiguous();
}

}  // namespace harmonium::detail
