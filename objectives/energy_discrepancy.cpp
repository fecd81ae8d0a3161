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
  return torch::one_hot(code(x).add(code(c), sign).remainder(units.states), units.states).flatten(1).type_as(x);
}

/// Schröder et al.'s energy discrepancy: log((1 + Σⱼ exp(F(x) − F(xⱼ)))/M). Noise takes x to y, and its reverse
/// takes y to x₁ … x_M. The loss is that of picking x out of them all, so the data's density minimises it.
///
/// Each row has a level of its own, from one that shows a mode's shape to one as wide as the data. In many
/// dimensions wide noise never lands in another mode. So where the data have clusters, half of the rows also
/// jump: y loses a random cluster's centre, and each xⱼ gains one.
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
    const auto share = uniform(), jumping = uniform() < 0.5;
    const auto perturbed = [&](const Tensor& from, int64_t copies, int64_t sign) {
      const auto v = from.repeat({copies, 1});
      const auto centres =
          centres_.index_select(0, torch::randint(centres_.size(0), {v.size(0)}, generator,
                                                  x.options().dtype(torch::kLong)));
      for (int64_t i = 0; const auto& [name, units, offset] : model.modelled_layer()) {
        const auto levels = torch::lerp(log_levels_[i][0], log_levels_[i][1], share).exp().repeat({copies, 1});
        const auto own = v.narrow(1, offset, units.width());
        own.copy_(corrupt_rows({{name, units}}, own, levels, generator));
        ++i;
        if (centres_.size(0) == 1) continue;
        const auto far = shifted_by(units, own, centres.narrow(1, offset, units.width()), sign);
        own.copy_(torch::where(jumping.repeat({copies, 1}), far, own));
      }
      return v;
    };
    return {{"contrasts", perturbed(perturbed(x, 1, -1), count_, 1)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto F = free_energy(model, torch::cat({batch.values, draws.at("contrasts")})).view({count_ + 1, -1});
    return {batch.mean((F[0] - F).logsumexp(0)) - std::log(count_)};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    const auto layer = model.modelled_layer();
    const Clusters clusters(layer, data);
    centres_ = register_buffer("centres", clusters.centres().slice(0, 0, jumps_ ? clusters.count() : 1).clone());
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
