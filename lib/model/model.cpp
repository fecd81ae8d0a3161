#include "harmonium/model.hpp"

#include "model/cache.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

void add_block(Layer& layer, const std::string& name, const Units& units) {
  if (std::ranges::any_of(layer, [&](const Block& block) { return block.name == name; })) {
    detail::fail("block '{}' is declared twice; give each block of a layer its own name", name);
  }
  if (std::ranges::any_of(units.shape, [](int64_t size) { return size < 1; })) {
    detail::fail("block '{}' has shape {}, but every size must be at least 1", name, units.shape);
  }
  layer.push_back({name, units, width(layer)});
}

}  // namespace

Hidden::Hidden(const Layer& layer, const std::vector<Tensor>& blocks) {
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    auto shape = units.shape;
    shape.insert(shape.begin(), blocks.at(i).size(0));
    if (units.states > 1) shape.push_back(units.states);
    blocks_.emplace_back(layer[i].name, blocks[i].sizes() == shape ? blocks[i] : blocks[i].reshape(shape));
  }
}

Hidden::Hidden(const Layer& layer, const Tensor& flat) : Hidden(layer, detail::split_blocks(layer, flat)) {}

const Tensor& Hidden::operator[](const std::string& name) const {
  for (const auto& [block, values] : blocks_) {
    if (block == name) return values;
  }
  detail::fail("the energy reads hidden block '{}', but the model declares {}; declare it with hidden()",
               name, detail::keys(blocks_));
}

Model::Model() : cache_(std::make_shared<detail::ModelCache>()) {}

// These two are not inline, so that each has one address, by which `QuietSteps` knows it.
Tensor Model::penalty(const Batch& /*batch*/) { return {}; }

void Model::constrain() {}

torch::TensorOptions Model::tensor_options() const {
  // Every derived call asks, and listing the buffers too would double the time.
  for (const auto list : {&Module::parameters, &Module::buffers}) {
    for (const auto& tensor : (this->*list)(true)) {
      if (tensor.defined() && tensor.is_floating_point())
        return torch::dtype(tensor.dtype()).device(tensor.device());
    }
  }
  return torch::dtype(torch::get_default_dtype());
}

void Model::force_general_path(bool force) { cache_->force_general_path = force; }

void Model::force_sampled_path(bool force) {
  if (std::exchange(cache_->force_sampled_path, force) != force) cache_->analyses.clear();
}

void Model::assume_smooth(bool assume) { cache_->assumed_smooth = assume; }
bool Model::is_assumed_smooth() const { return cache_->assumed_smooth; }

void Model::visible(const std::string& name, const Units& units) {
  if (units.support == "pool")
    detail::fail("block '{}' is a pool, which only hidden units can be; use one_hot with one state more",
                 name);
  if (context_width_ > 0)
    detail::fail("block '{}' is declared after the context, which must come last", name);
  add_block(visible_, name, units);
}

void Model::context(const std::string& name, const Units& units) {
  if (visible_.empty())
    detail::fail("the context '{}' is declared before any visible block, but must come last", name);
  const auto earlier = std::exchange(context_width_, 0);
  visible(name, units);
  context_width_ = earlier + units.width();
}

Layer Model::modelled_layer() const {
  auto layer = visible_;
  std::erase_if(layer, [&](const Block& block) { return block.offset >= width(visible_) - context_width_; });
  return layer;
}

Tensor Model::columns_of(const Tensor& v, const std::string& name) const {
  const auto block = std::ranges::find(visible_, name, &Block::name);
  if (block == visible_.end())
    detail::fail("there is no visible block or context '{}'; declare it first", name);
  return v.narrow(1, block->offset, block->units.width());
}

void Model::hidden(const std::string& name, const Units& units) {
  if (units.support == "simplex" || detail::is_region(units))
    detail::fail("block '{}' is a {}, which only visible units can be", name, units.support);
  auto own = units;
  if (units.coordinates > 1) {  // A point's coordinates share one conditional, as a one-hot unit's states do.
    own.shape.pop_back();
    own.states = units.coordinates;
  }
  add_block(hidden_, name, own);
}

}  // namespace harmonium
