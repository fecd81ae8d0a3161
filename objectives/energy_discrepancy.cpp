#include "harmonium/clusters.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// x + sign·c, in the group of the block's states.
Tensor shifted_by(const Units& units, const Tensor& x, const Tensor& c, int64_t sign) {
  if (!units.discrete()) return x.add(c, sign);
  if (units.states == 1) return units.support == "spin" ? x * c : (x - c).abs();
  const auto code = [&](const Tensor& v) { return v.unflatten(1, {-1, units.states}).argmax(2); };
  return torch::one_hot(code(x).add(code(c), sign).remainder(units.states), units.states)
      .flatten(1)
      .type_as(x);
}

/// Schröder et al.'s energy discrepancy: log((1 + Σⱼ exp(F(x) − F(xⱼ)))/M). Noise takes x to y, and its
/// reverse takes y to x₁ … x_M. The loss is that of picking x out of them all, so the data's density
/// minimises it.
///
/// Each row has a level of its own, from one that shows a mode's shape to one as wide as the data. In many
/// dimensions wide noise never lands in another mode. So where the data have clusters, a quarter of the rows
/// jump: y loses the centre that is nearest to x, and each xⱼ gains a random one. The reverse could not have
/// begun at an xⱼ that is nearer to another centre, so such a one is left out.
class EnergyDiscrepancy : public Objective {
 public:
  explicit EnergyDiscrepancy(const Options& options)
      : count_(options.size("contrasts", 16)),
        level_(options.number("level", 0)),
        jumps_(options.flag("jumps", true)) {
    if (!(level_ >= 0)) throw Error("option 'level' is the noise's; give a positive one, or 0 for a range");
  }

  Traits traits() const override {
    return {.supports = {"real", "angle", "binary", "spin", "one-hot"},
            .uses = {"free_energy"},
            .takes_context = true,
            .can_be_replayed = true};
  }
  void require(Model& model) const override { require_exact(model); }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const auto& x = batch.values;
    const auto uniform = [&] { return torch::rand({x.size(0), 1}, generator, x.options()); };
    const auto jumping = uniform() < (centres_.size(0) > 1 ? 0.25 : 0), share = uniform() * ~jumping;
    const auto perturbed = [&](const Tensor& from, const Tensor& clusters, int64_t sign) {
      const auto copies = clusters.size(0) / x.size(0);
      const auto v = from.repeat({copies, 1}), centres = centres_.index_select(0, clusters);
      for (int64_t i = 0; const auto& [name, units, offset] : model.modelled_layer()) {
        const auto levels =
            torch::lerp(log_levels_[i][0], log_levels_[i][1], share).exp().repeat({copies, 1});
        const auto own = v.narrow(1, offset, units.width());
        const auto near = corrupt_rows({{name, units}}, own, levels, generator);
        const auto far = shifted_by(units, near, centres.narrow(1, offset, units.width()), sign);
        own.copy_(torch::where(jumping.repeat({copies, 1}), far, near));
        ++i;
      }
      return v;
    };
    const auto nearest = [&](const Tensor& v) {
      return (v.slice(1, 0, centres_.size(1)).mm(centres_.t()) - 0.5 * centres_.square().sum(1)).argmax(1);
    };
    const auto clusters =
        torch::randint(centres_.size(0), {count_ * x.size(0)}, generator, x.options().dtype(torch::kLong));
    const auto contrasts = perturbed(perturbed(x, nearest(x), -1), clusters, 1);
    return {{"contrasts", contrasts},
            {"left_out", (nearest(contrasts) != clusters).view({count_, -1}) & jumping.t()}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto F =
        free_energy(model, torch::cat({batch.values, draws.at("contrasts")})).view({count_ + 1, -1});
    const auto left_out = torch::constant_pad_nd(draws.at("left_out"), {0, 0, 1, 0});
    return {batch.mean((F[0] - F).masked_fill(left_out, -INFINITY).logsumexp(0)) - std::log(count_)};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    const auto layer = model.modelled_layer();
    const Clusters clusters(layer, data);
    centres_ =
        register_buffer("centres", clusters.centres().slice(0, 0, jumps_ ? clusters.count() : 1).clone());
    const auto x = data.values.slice(1, 0, width(layer));
    const auto inside = x - clusters.centres().index_select(0, clusters.of(x).to(x.device()));
    std::vector<double> ends;
    for (const auto& [name, units, offset] : layer) {
      const auto spread = [&](const Tensor& all) {
        return std::max(all.narrow(1, offset, units.width()).square().mean().sqrt().item<double>(), 1e-6);
      };
      const auto count = static_cast<double>(units.count());
      const double low = units.discrete() ? 0.5 / count : 0.3 * spread(inside) / std::sqrt(count);
      const double high = units.discrete() ? 0.5 : spread(x - x.mean(0));
      ends.insert(ends.end(), {level_ > 0 ? level_ : low, level_ > 0 ? level_ : high});
    }
    log_levels_ = register_buffer("log_levels", torch::tensor(ends).log().view({-1, 2}).to(x.options()));
  }

 private:
  int64_t count_;  // M
  double level_;
  bool jumps_;
  Tensor centres_;     // [clusters, modelled width]
  Tensor log_levels_;  // The lowest and the highest for each block.
};

const bool ed_registered = register_objective<EnergyDiscrepancy>("harmonium/ed");

}  // namespace
}  // namespace harmonium::objectives
