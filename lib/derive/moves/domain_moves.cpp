#include "derive/moves/domain_moves.hpp"

#include "util/autograd.hpp"

namespace harmonium::detail {

ChainPotential::ChainPotential(Derivation& derivation, Tensor v, const Tensor& held, const Tensor& beta)
    : charts_(derivation, beta), layer_(derivation.model().visible_layer()), v_(std::move(v)) {
  if (!any_units(layer_, has_domain)) return;
  free_ = held.defined() ? ~held : torch::ones_like(v_, torch::kBool);
  curved_ = std::ranges::any_of(
      layer_, [](const Block& block) { return has_domain(block.units) && is_curved(block.units); });
}

template <typename Function>
Tensor ChainPotential::mapped_blocks(const Tensor& x, const Function& function) const {
  if (!free_.defined()) return x;
  auto blocks = split_blocks(layer_, x);
  for (size_t i = 0; const auto& [name, units, offset] : layer_) {
    const auto own = [&](const Tensor& all) { return all.narrow(1, offset, units.width()); };
    if (has_domain(units))
      blocks[i] = function(domain_of(units), units, blocks[i], Domain::Slice{own(v_), own(free_)});
    ++i;
  }
  return join_blocks(blocks);
}

Tensor ChainPotential::position(Generator& generator) const {
  return mapped_blocks(charts_.position(v_), [&](const Domain& domain, const auto&... rest) {
    return domain.position(rest..., generator);
  });
}

Tensor ChainPotential::on_domains(const Tensor& x) const {
  return mapped_blocks(x, [](const Domain& domain, const auto&... rest) { return domain.visible(rest...); });
}

Tensor ChainPotential::log_stretch(const Tensor& x) const {
  auto total = x.new_zeros({x.size(0), 1});
  mapped_blocks(x,
                [&](const Domain& domain, const Units& units, const Tensor& own, const Domain::Slice& slice) {
                  total = total + domain.log_stretch(units, own, slice).sum(1, true);
                  return own;
                });
  return total;
}

Tensor ChainPotential::value(const Tensor& x) const {
  const auto plain = charts_.value(on_domains(x));
  return curved_ ? plain - log_stretch(x) : plain;
}

Tensor ChainPotential::force(const Tensor& x) const {
  if (!curved_) return charts_.force(x);
  const auto score = charts_.force(on_domains(x));
  const Differentiating enabled;
  const auto position = variable(x);
  return derivative((on_domains(position) * ordinary(score)).sum(1, true) + log_stretch(position), position,
                    false);
}

Tensor for_averaging(const Layer& layer, const Tensor& v) {
  if (!any_units(layer, is_angle)) return v;
  return torch::cat(
      {map_blocks(layer, v,
                  [](const Units& units, const Tensor& x) { return is_angle(units) ? x.cos() : x; }),
       v.sin()},
      1);
}

Tensor from_average(const Layer& layer, const Tensor& mean, const Tensor& rows) {
  auto blocks = split_blocks(layer, mean.narrow(1, 0, rows.size(1)));
  for (size_t i = 0; const auto& [name, units, offset] : layer) {
    const auto given = rows.narrow(1, offset, units.width());
    if (is_angle(units)) blocks[i] = mean.narrow(1, rows.size(1) + offset, units.width()).atan2(blocks[i]);
    if (units.support == "sphere")
      blocks[i] = domain_of(units).visible(units, blocks[i], {given, given.isnan()});
    ++i;
  }
  return torch::where(rows.isnan(), join_blocks(blocks), rows);
}

}  // namespace harmonium::detail
