#include "samplers/target.hpp"

#include "model/layer.hpp"
#include "ranks/sharing.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

bool suits_block_gibbs(const Derivation& derivation) {
  return !derivation.analysis().visible.empty() && !derivation.analysis().eliminates() &&
         !all_units(derivation.model().visible_layer(), is_continuous);
}

/// Summing out coupled hidden units at every move of every visible unit costs far more than sampling them.
std::unique_ptr<Derivation> sampled_if_cheaper(Derivation& whole) {
  if (!whole.analysis().eliminates() ||
      !std::ranges::all_of(whole.model().visible_layer(), has_steps, &Block::units))
    return nullptr;
  try {
    auto sampled = std::make_unique<Derivation>(whole.view(-3, view_with_sampled_units));
    if (sampled->analysis().layers && suits_block_gibbs(Layered(*sampled).derivation(0))) return sampled;
  } catch (const Error&) {
    return nullptr;  // They fall into no layers.
  }
  return nullptr;
}

}  // namespace

Target::Target(Model& model, const Tensor& rows, bool shared)
    : whole_(model), sampled_(sampled_if_cheaper(whole_)), shared_(shared) {
  if (auto& source = sampled_ ? *sampled_ : whole_; source.analysis().layers)
    summed_ = &layered_.emplace(source).derivation(0);
  const auto padded = torch::constant_pad_nd(rows, {0, harmonium::width(layer()) - rows.size(1)}, NAN);
  free_ = padded.isnan().unsqueeze(1);
  given_ = padded.nan_to_num(0).unsqueeze(1);
  holds_units_ = !free_.all().item<bool>();
  batch_ = affordable_batch(model, 1 << 14);
}

Tensor Target::free_row(const Model& model) {
  return torch::full({1, harmonium::width(model.visible_layer())}, NAN, model.tensor_options());
}

bool Target::moves_by_blocks() const { return suits_block_gibbs(*summed_); }

Tensor Target::with_domains_spread(const Tensor& states, Generator& generator, bool regions_too) const {
  auto result = with_held(states);
  for (const auto& [name, units, offset] : layer()) {
    if (!has_domain(units) || (is_region(units) && !regions_too)) continue;
    result = result.clone();
    const auto own = result.narrow(2, offset, units.width());
    own.copy_(domain_of(units).spread(units, {own.contiguous(), free_.narrow(2, offset, units.width())},
                                      generator));
  }
  return result;
}

Tensor Target::log_volume() const {
  auto total = given_.new_zeros({rows(), 1});
  for (const auto& [name, units, offset] : layer()) {
    const auto own = [&](const Tensor& all) { return all.narrow(2, offset, units.width()); };
    if (is_compact(units)) total += domain_of(units).log_volume(units, {own(given_), own(free_)}).sum(2);
  }
  return total;
}

Tensor Target::held(int64_t chains, int64_t columns) const {
  return holds_units_ ? (~free_).narrow(2, 0, columns).expand({-1, chains, -1}).flatten(0, 1) : Tensor();
}

Tensor Target::in_batches(const std::function<Tensor(const Tensor&)>& function, const Tensor& states) const {
  std::vector<Tensor> parts;
  for (const auto& part : states.flatten(0, 1).contiguous().split(batch_)) parts.push_back(function(part));
  return (parts.size() == 1 ? parts.front() : torch::cat(parts)).unflatten(0, {rows(), -1});
}

Tensor Target::free_energy(const Tensor& states) const {
  return in_batches([&](const Tensor& flat) { return summed_->free_energy(flat); }, states);
}

Tensor Target::states_of(const Tensor& v, Generator& generator) {
  if (!layered_) return v;
  const auto add_hidden = [&](const Tensor& flat) {
    return layered_->view(0).given(flat, layered_->draw(flat, 2, generator));
  };
  return in_batches(add_hidden, v);
}

Chains Target::chains_at(const Tensor& states, Generator& generator) {
  const auto columns = harmonium::width(model().visible_layer());
  const auto flat = states.flatten(0, 1).contiguous();
  Chains chains{.v = flat.narrow(1, 0, columns).contiguous(), .held = held(states.size(1), columns)};
  if (!layered_ || !whole_.analysis().layers) return chains;
  auto h = split_blocks(model().hidden_layer(),
                        flat.new_zeros({flat.size(0), harmonium::width(model().hidden_layer())}));
  layered_->view(0).put_given(h, flat);
  if (!summed_->model().hidden_layer().empty())
    layered_->view(0).put_own(h, summed_->hidden_given(flat).sample(generator));
  chains.hidden = join_blocks(h);
  return chains;
}

Tensor Target::agreed(const Tensor& values) const {
  if (shared_) ranks::broadcast({{"", values}});
  return values;
}

Generator Target::own_generator(Generator& generator) const {
  auto own = shared_ ? ranks::own_generator(generator) : generator;
  return generator_on(given_.device(), own);
}

}  // namespace harmonium::detail
