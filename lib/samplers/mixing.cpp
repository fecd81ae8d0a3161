#include "samplers/mixing.hpp"

#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

/// The free visible units, with zeros for the others. Continuous ones are squashed by asinh, in the scale
/// that they have in `like`, so that one far excursion into a heavy tail does not decide the variances.
Tensor watched_units(const Target& target, const Tensor& v, const Tensor& like) {
  std::vector<Tensor> blocks;
  for (const auto& [name, units, offset] : target.model().visible_layer()) {
    auto x = v.narrow(2, offset, units.width());
    if (!units.discrete()) {
      const auto seen = like.narrow(2, offset, units.width()), centre = seen.mean(1, true);
      const auto scale = (seen - centre).abs().mean(1, true);
      x = ((x - centre) / torch::where(scale > 0, scale, 1)).asinh();
    }
    blocks.push_back(torch::where(target.free().narrow(2, offset, units.width()), x, 0));
  }
  return torch::cat(blocks, 2);
}

/// From the variances inside the chains and over all of them, [rows, quantities].
Mixing worst_of(const Target& target, const Tensor& within, const Tensor& pooled, const Tensor& sizes) {
  // A variance is added to both sides for discrete quantities. A state that is rare and slow to leave would
  // otherwise fail any chains, though it is worth under a hundredth of the mass.
  const auto floor = torch::full({within.size(1)}, 0.05, torch::kDouble);
  const auto& layer = target.model().visible_layer();
  for (const auto& [name, units, offset] : layer) {
    if (!has_steps(units)) floor.narrow(0, offset, units.width()).fill_(1e-12);
  }
  const auto r_hat = ((pooled + floor) / (within + floor)).sqrt().nan_to_num(1000).clamp_max(1000);
  return {target.agreed(r_hat.amax(1)), sizes, r_hat.narrow(1, 0, width(layer)).argmax(1)};
}

}  // namespace

void MixingRecord::add(const Tensor& v) {
  if (seen_ == 0) first_ = target_.joined(v).clone();
  auto x = watched_units(target_, v, first_);
  if (centres_.defined() && centres_.size(1) > 1) {
    const auto places = watched_units(target_, centres_, first_);
    const auto nearest = (2 * x.bmm(places.mT()) - places.square().sum(2).unsqueeze(1)).argmax(2, true);
    x = torch::cat({x, (nearest == torch::arange(places.size(1), nearest.options())).to(x.dtype())}, 2);
  }
  if (seen_ == 0) {
    origin_ = x;
    sums_ = x.new_zeros({4, x.size(0), x.size(1), x.size(2)});
  }
  x = x - origin_;
  const auto half = seen_++ / (length / 2);
  sums_[half] += x;
  sums_[2 + half] += x.square();
}

Mixing MixingRecord::result() const {
  const auto unknown = torch::full({target_.rows()}, NAN, torch::kDouble);
  if (seen_ < length) return {unknown, unknown.clone(), torch::zeros_like(unknown, torch::kLong)};
  const auto all =
      target_.joined(torch::cat({sums_, origin_.unsqueeze(0)}), 2).to(torch::kCPU, torch::kDouble);
  constexpr double n = length / 2.0;
  const auto offsets = all.slice(0, 0, 2) / n;
  const auto within =
      ((all.slice(0, 2, 4) - n * offsets.square()) / (n - 1)).clamp_min(0).mean(c10::IntArrayRef{0, 2});
  const auto between = (offsets + all[4]).var(c10::IntArrayRef{0, 2});
  const auto pooled = (n - 1) / n * within + between;
  const auto sizes = 2 * all.size(2) * torch::where(between > 1e-12, pooled / between, n).clamp_max(n);
  return worst_of(target_, within, pooled, sizes.amin(1));
}

Mixing mixing_of(const Target& target, const Population& population) {
  constexpr int64_t groups = 4;
  const auto x = watched_units(target, population.states, population.states).to(torch::kCPU, torch::kDouble);
  std::vector<Tensor> means, variances;
  for (int64_t group = 0; group < groups; ++group) {
    const auto own = x.slice(1, group, std::nullopt, groups);
    const auto shares =
        population.log_weights.cpu().slice(1, group, std::nullopt, groups).softmax(1).unsqueeze(1);
    means.push_back(shares.bmm(own));
    variances.push_back(shares.bmm((own - means.back()).square()));
  }
  const auto within = torch::cat(variances, 1).mean(1);
  return worst_of(target, within, within + torch::cat(means, 1).var(1, true, false),
                  population.effective_size().cpu());
}

}  // namespace harmonium::detail
