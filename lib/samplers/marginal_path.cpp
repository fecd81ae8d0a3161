// Annealing and the search for modes for any model whose F can be evaluated.
#include "model/layer.hpp"
#include "samplers/annealing_path.hpp"
#include "samplers/gaussians.hpp"
#include "samplers/mixtures.hpp"
#include "samplers/step_costs.hpp"
#include "samplers/steps.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

/// The mean of each unit of a block given all other units. A count keeps its value, moved off the edges.
Tensor conditional_means(Derivation& derivation, const Block& block, const Tensor& v) {
  const auto& units = block.units;
  const auto x = v.narrow(1, block.offset, units.width());
  if (const auto limit = count_limit(units)) return x.clamp(0.1, std::min(*limit - 0.1, 1e30));
  const auto differences = derivation.block_differences(v, {block}).front();
  if (units.states > 1) return independent_units(units, -differences)->mean();
  return x.lerp(1 + low_state(units) - x, (-differences).sigmoid());
}

/// A component is a Gaussian over the continuous units, times independent discrete units and counts,
/// times the uniform distribution on each compact domain.
class MarginalPath : public AnnealingPath {
 public:
  explicit MarginalPath(Target& target)
      : target_(target),
        derivation_(target.derivation()),
        continuous_(target),
        compact_(torch::zeros_like(target.free())) {
    for (const auto& block : target.layer()) {
      if (has_steps(block.units) && of_block(block, target.free()).any().item<bool>())
        stepped_.push_back(block);
      if (is_compact(block.units)) of_block(block, compact_).copy_(of_block(block, target.free()));
    }
    any_compact_ = compact_.any().item<bool>();
  }

  Base fitted(const Tensor& states) override {
    const auto means = with_stepped(states.slice(1, 0, 1), [&](const Block& block) {
      return smoothed_means(block.units, of_block(block, states));
    });
    constexpr double crowding = 1.5;
    return base_of(
        {states.new_zeros({target_.rows(), 1}, torch::kDouble), states.slice(1, 0, 1), {}, crowding},
        field_of(means), continuous_.any() ? continuous_.fitted(continuous_.position(states)) : Gaussians());
  }

  Base optima(const Tensor& starts, int64_t most, Generator& generator) override {
    // A minimum on a region's edge has no curvature to go by, and a Gaussian there would lie mostly outside.
    if (any_units(target_.layer(), is_region)) return fitted(starts);
    const auto spread = continuous_.position(starts);
    const auto scale = (spread - spread.mean(1, true)).abs().mean(1, true);
    const auto lengths = torch::where(scale > 0, scale, 1);
    const auto [states, means] = climbed(starts, lengths, generator);
    const auto x = continuous_.position(states), field = field_of(means), phi = log_normaliser(field);
    const auto entropy = phi - (field * means).sum(2);
    const auto scores = phi - (field * states).sum(2) - continuous_.potential(x);

    std::vector<Gaussians> found;
    const auto explains = [&](const Tensor& pick) {
      // The means are noisy, so a candidate only has to lie in the pick's typical set.
      const auto cross_entropy = taken(phi, pick) - means.bmm(taken(field, pick).mT()).squeeze(2);
      auto alike = cross_entropy < 1 + 1.5 * entropy;
      if (!continuous_.any()) return alike;
      found.push_back(continuous_.laplace(taken(x, pick), lengths, generator));
      const auto distance = continuous_.whitened(found.back(), x).squeeze(1).square().sum(2);
      return alike & (distance < 2 + 0.25 * continuous_.moving().sum(2));
    };
    // A score leaves out the volume of a continuous mode, which may make up some nats for each unit.
    const auto columns = static_cast<double>(target_.width());
    const double margin = 20 + (continuous_.any() ? 5 : 0.05) * columns;
    if (continuous_.any())
      most = std::min(most, continuous_.are_few() ? (1 << 17) / (target_.width() * target_.width()) : 8);
    const auto [index, used] = distinct_optima(scores, most, margin, explains);

    auto masses = taken(scores, index), centres = taken(states, index);
    Gaussians all;
    if (continuous_.any()) {
      for (const auto part :
           {&Gaussians::centre, &Gaussians::root, &Gaussians::inverse, &Gaussians::log_det}) {
        std::vector<Tensor> pieces;
        for (const auto& one : found) pieces.push_back(one.*part);
        all.*part = torch::cat(pieces, 1);
      }
      masses =
          masses + continuous_.potential(taken(x, index)) - continuous_.potential(all.centre) + all.log_det;
      centres = continuous_.moved(centres, all.centre);
    }
    masses = masses.to(torch::kDouble).masked_fill(~used, -INFINITY);
    auto found_fields = taken(field, index);
    if (has_mean_field()) {
      add_wide_modes(make_gibbs_path(target_), starts, all, masses, generator);
      centres = continuous_.moved(centres.slice(1, 0, 1), all.centre);
      found_fields = torch::zeros_like(centres);
    }
    // A mode's core is often narrower than the whole of it, and lets go of its chains only near β = 1.
    constexpr double crowding = 2.5;
    return base_of({masses, centres, {}, crowding}, found_fields, all);
  }

  Tensor sample(const Base& base, const Tensor& components, Generator& generator) override {
    const auto field = taken(base.parts[fields], components);
    auto states = with_stepped(taken(base.centres, components), [&](const Block& block) {
      const auto own = of_block(block, field);
      return independent_units(block.units, own.flatten(0, 1))->sample(generator).view_as(own);
    });
    if (continuous_.any()) {
      const auto gaussians = gaussians_of(base);
      const auto z = torch::randn(states.sizes(), generator, states.options());
      states = continuous_.moved(
          states, taken(gaussians.centre, components) + mapped(z, each(gaussians.root, components)));
    }
    return target_.with_domains_spread(states, generator, /*regions_too=*/false);
  }

  Tensor log_densities(const Base& base, const Tensor& states) override {
    auto stepped = states.bmm(base.parts[fields].mT()) - base.parts[normalisers].unsqueeze(1);
    if (any_compact_) stepped = stepped - target_.log_volume().unsqueeze(2);
    if (!continuous_.any()) return stepped;
    return stepped + continuous_.log_densities(gaussians_of(base), continuous_.position(states));
  }

  /// The step size follows a few more chains, whose weights are thrown away. Tuned on the chains that count,
  /// it would bias them.
  void start(const Base& base, const Tensor& states, const Tensor& components) override {
    base_ = base;
    pilots_ = continuous_.any() || any_compact_ ? 8 : 0;
    compact_step_size_ = torch::full({}, 0.05, states.options());
    const auto copied = (torch::arange(pilots_, components.options()) * states.size(1)).div(8, "floor");
    states_ = torch::cat({states.index_select(1, copied), states}, 1);
    step_size_ = 0.5 * continuous_.moving().sum(2, true).clamp_min(1).to(states.dtype()).pow(-0.25);
  }

  Tensor step(double from, double to, Generator& generator) override {
    const auto log_q = log_densities(base_, states_), scores = tempered_scores(log_q, base_.log_weights, to);
    const auto gain = scores.logsumexp(2) - tempered_scores(log_q, base_.log_weights, from).logsumexp(2) +
                      (from - to) * target_.free_energy(states_);
    const auto components = draw_index(scores, generator);
    if (!stepped_.empty()) {
      const auto field = taken(base_.parts[fields], components).flatten(0, 1) * (1 - to);
      states_ = swept(states_, {torch::full({1, 1}, to, target_.options()), field}, generator);
    }
    if (continuous_.any()) move_by_hmc(components, to, generator);
    if (any_compact_) move_on_domains(to, generator);
    return gain.slice(1, pilots_);
  }

  Tensor states() const override { return states_.slice(1, pilots_); }
  int64_t usual_temperatures() const override { return 2000; }
  double seconds_for_a_step() const override {
    return seconds_for_a_move(derivation_, continuous_.any() || any_compact_ ? "mixed" : "single-site",
                              leapfrog_steps);
  }
  double seconds_for_a_climb() const override { return sweeps * seconds_for_a_step(); }

 private:
  enum Part : uint8_t { fields, normalisers, centre, root, inverse, log_det };
  static constexpr int64_t leapfrog_steps = 6;
  static constexpr int64_t sweeps = 20;

  static Tensor of_block(const Block& block, const Tensor& x) {
    return x.narrow(2, block.offset, block.units.width());
  }
  static Gaussians gaussians_of(const Base& base) {
    return {base.parts[centre], base.parts[root], base.parts[inverse], base.parts[log_det]};
  }
  /// A part for each chain, or the only one.
  static Tensor each(const Tensor& part, const Tensor& components) {
    return part.size(1) == 1 ? part : taken(part, components);
  }

  /// A copy of `x` with new values in the blocks of discrete units and counts.
  Tensor with_stepped(const Tensor& x, const std::function<Tensor(const Block&)>& values) const {
    auto copy = x.clone();
    for (const auto& block : stepped_) of_block(block, copy).copy_(values(block));
    return copy;
  }

  /// It is zero for the units that are continuous or held.
  Tensor field_of(const Tensor& means) const {
    const auto of_units = [&](const Block& block) {
      return field_for_means(block.units, of_block(block, means));
    };
    return with_stepped(torch::zeros_like(means), of_units) * target_.free();
  }

  Tensor log_normaliser(const Tensor& field) const {
    auto total = field.new_zeros({field.size(0), field.size(1)});
    for (const auto& block : stepped_) {
      const auto each_unit =
          independent_units(block.units, of_block(block, field).flatten(0, 1))->log_normaliser();
      const auto free = of_block(block, target_.free()).slice(2, 0, std::nullopt, block.units.states);
      total += (each_unit.unflatten(0, total.sizes()) * free).sum(2);
    }
    return total;
  }

  Base base_of(Base base, const Tensor& field, const Gaussians& gaussians) const {
    base.parts = {field,          log_normaliser(field), gaussians.centre,
                  gaussians.root, gaussians.inverse,     gaussians.log_det};
    if (!continuous_.any()) return base;
    const auto first = gaussians.inverse.slice(1, 0, 1);
    const auto stiffness = (first.dim() == 4 ? first.norm(2, 3) : first) * continuous_.moving();
    base.step_size = 0.5 * std::pow(target_.width(), -0.25) / stiffness.amax(2).mean();
    return base;
  }

  Tensor swept(const Tensor& states, const Tempering& tempering, Generator& generator) {
    Chains chains{.v = states.flatten(0, 1), .held = target_.held(states.size(1), target_.width())};
    single_site_step(derivation_, chains, tempering, generator);
    return chains.v.view_as(states);
  }

  /// Continuous units descend, and the others make Gibbs sweeps. Returns the last states and the means of
  /// those others, as mean field would give them, but with no call of the energy between its states.
  std::pair<Tensor, Tensor> climbed(Tensor states, const Tensor& lengths, Generator& generator) {
    const auto descend = [&](int64_t steps) {
      if (continuous_.any())
        states =
            continuous_.moved(states, continuous_.minimised(continuous_.position(states), lengths, steps));
    };
    auto means = torch::zeros_like(states);
    constexpr int64_t measured = 6, descents = 120;
    for (int64_t sweep = 0; !stepped_.empty() && sweep < sweeps; ++sweep) {
      states = swept(states, {}, generator);
      if (sweep % 3 == 0) descend(descents / 10);
      if (sweep < sweeps - measured) continue;
      means += with_stepped(torch::zeros_like(means), [&](const Block& block) {
        return target_.in_batches([&](const Tensor& v) { return conditional_means(derivation_, block, v); },
                                  states);
      });
    }
    descend(stepped_.empty() ? descents : descents / 3);
    return {states, means / measured};
  }

  bool has_mean_field() const {
    const auto& hidden = derivation_.model().hidden_layer();
    return continuous_.any() && stepped_.empty() && !derivation_.analysis().visible.empty() &&
           !derivation_.analysis().eliminates() && !hidden.empty() &&
           std::ranges::all_of(hidden, &Units::discrete, &Block::units);
  }

  /// A wide mode with a narrow one inside it is no minimum of F, but may hold most of the mass. Mean field
  /// finds it. This appends those of its optima that reach far outside all of `modes`.
  void add_wide_modes(const std::unique_ptr<AnnealingPath>& mean_field, const Tensor& starts,
                      Gaussians& modes, Tensor& masses, Generator& generator) const {
    constexpr int64_t most = 8;
    const auto optima = mean_field->optima(starts, most, generator);
    const int64_t draws = target_.rows() == 1 ? 512 : 32;
    const auto units = continuous_.moving().sum(2);
    for (int64_t k = 0; k < optima.size(); ++k) {
      const auto components = torch::full({target_.rows(), draws}, k, target_.options().dtype(torch::kLong));
      const auto x = continuous_.position(mean_field->sample(optima, components, generator));
      const auto distances =
          continuous_.whitened(modes, x).square().sum(3).mean(2).masked_fill(~masses.isfinite(), INFINITY);
      const auto mass = optima.log_weights.slice(1, k, k + 1)
                            .masked_fill(distances.amin(1, true) < units + 2 * units.sqrt(), -INFINITY);
      if (!mass.isfinite().any().item<bool>()) continue;
      const auto wide = continuous_.independent(x);
      for (const auto part : {&Gaussians::centre, &Gaussians::root, &Gaussians::inverse, &Gaussians::log_det})
        modes.*part = torch::cat({modes.*part, wide.*part}, 1);
      masses = torch::cat({masses, mass}, 1);
    }
  }

  /// Their base is flat, so they feel βF alone.
  void move_on_domains(double beta, Generator& generator) {
    Chains chains{.v = states_.flatten(0, 1),
                  .step_size = compact_step_size_,
                  .held = (~compact_).expand_as(states_).flatten(0, 1)};
    hamiltonian_step(derivation_, chains, {torch::full({1, 1}, beta, target_.options())}, generator,
                     leapfrog_steps, pilots_);
    states_ = chains.v.view_as(states_);
    compact_step_size_ = chains.step_size;
  }

  /// In the coordinates z in which the chain's component is standard normal.
  void move_by_hmc(const Tensor& components, double beta, Generator& generator) {
    const auto gaussians = gaussians_of(base_);
    const auto colour = each(gaussians.root, components);
    const auto& moving = continuous_.moving();
    const auto uniform = [&] {
      return torch::rand({states_.size(0), states_.size(1), 1}, generator, states_.options());
    };
    auto x = continuous_.position(states_);
    auto z = mapped(torch::where(moving, x - each(gaussians.centre, components), 0),
                    each(gaussians.inverse, components));
    const auto momentum = torch::randn(x.sizes(), generator, x.options()) * moving;
    const auto total_energy = [&] {
      return beta * continuous_.potential(x) + 0.5 * ((1 - beta) * z.square() + momentum.square()).sum(2);
    };
    const auto force = [&] {
      return (mapped(continuous_.force(x), transposed(colour)) * beta).sub_(z, 1 - beta);
    };
    // A random step length keeps trajectories from returning to where they began.
    const auto step = step_size_ * (0.5 + uniform()), before = total_energy();
    {
      const CheckTiming unchecked(nullptr);  // Only the ends of a trajectory need to be valid.
      momentum.addcmul_(step, force(), 0.5);
      for (int64_t i = 1; i <= leapfrog_steps; ++i) {
        const auto change = step * momentum;
        z = z + change;
        x = x + mapped(change, colour) * moving;
        momentum.addcmul_(step, force(), i == leapfrog_steps ? 0.5 : 1);
      }
    }
    const auto gain = (before - total_energy()).unsqueeze(2);
    const auto probability = torch::where(gain.isfinite(), gain.clamp_max(0).exp(), 0);
    states_ = torch::where(uniform() < probability, continuous_.moved(states_, x), states_);
    constexpr double target_acceptance = 0.75;
    step_size_ =
        (step_size_ * (0.4 * (probability.slice(1, 0, pilots_).mean(1, true) - target_acceptance)).exp())
            .clamp_max(1e3);
  }

  Target& target_;
  Derivation& derivation_;
  ContinuousUnits continuous_;
  Tensor compact_;  // Like `Target::free`: the free units on compact domains.
  bool any_compact_ = false;
  Tensor compact_step_size_;
  Layer stepped_;  // The blocks of discrete units and counts that have a free unit.
  Base base_{};
  Tensor states_;
  Tensor step_size_;
  int64_t pilots_ = 0;
};

}  // namespace

std::unique_ptr<AnnealingPath> make_marginal_path(Target& target) {
  return std::make_unique<MarginalPath>(target);
}

}  // namespace harmonium::detail
