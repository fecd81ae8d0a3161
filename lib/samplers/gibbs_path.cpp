// Annealing and mean field for a model whose layers are each independent given the other.
#include "model/layer.hpp"
#include "samplers/annealing_path.hpp"
#include "samplers/mixtures.hpp"
#include "samplers/step_costs.hpp"

namespace harmonium::detail {
namespace {

/// One layer's independent units, with all their natural parameters side by side in one matrix θ.
class PackedLayer {
 public:
  PackedLayer(const Layer& layer, const std::vector<Fit>& fits) : layer_(layer), fits_(fits) {}

  /// `like` gives the rows.
  static Tensor packed(const Natural& natural, const Tensor& like) {
    std::vector<Tensor> parts;
    for (const auto& block : natural) {
      for (const auto& eta : block) parts.push_back(eta.expand({like.size(0), -1}));
    }
    return parts.empty() ? like.narrow(1, 0, 0) : join_blocks(parts);
  }

  BlockConditionals conditionals(const Tensor& theta) const {
    Natural natural(layer_.size());
    for (int64_t first = 0, i = 0; const auto& block : layer_) {
      for (size_t s = 0; s < fits_[i].family->probe_points().size(); ++s)
        natural[i].push_back(
            theta.narrow(1, std::exchange(first, first + block.units.width()), block.units.width()));
      ++i;
    }
    return make_conditionals(layer_, fits_, natural);
  }
  Tensor mean(const Tensor& theta) const {
    return layer_.empty() ? theta : Conditionals(layer_, conditionals(theta)).mean();
  }
  /// Of the real units, and zero for the others. Undefined if there are none.
  Tensor deviation(const Tensor& theta) const {
    if (!any_units(layer_, is_real)) return {};
    const auto all = theta.new_zeros({theta.size(0), width(layer_)});
    const auto blocks = conditionals(theta);
    for (size_t i = 0; i < layer_.size(); ++i) {
      if (is_real(layer_[i].units))
        all.narrow(1, layer_[i].offset, layer_[i].units.width()).copy_(blocks[i]->covariance(0, 0).sqrt());
    }
    return all;
  }
  Tensor sample(const Tensor& theta, Generator& generator) const {
    return layer_.empty() ? theta : Conditionals(layer_, conditionals(theta)).sample(generator);
  }

  /// Laid out like θ. With `free`, flat like x, they are zero for the other units.
  Tensor statistics(const Tensor& x, const Tensor& free = {}) const {
    Natural all;
    for (size_t i = 0; const auto& [name, units, offset] : layer_) {
      all.push_back(fits_[i++].family->statistics(x.narrow(1, offset, units.width())));
      for (auto& statistic : all.back()) {
        if (free.defined()) statistic = statistic * free.narrow(1, offset, units.width());
      }
    }
    return packed(all, x);
  }

  /// Σ Φ(θ) over the free units.
  Tensor log_normaliser(const Tensor& theta, const Tensor& free = {}) const {
    auto total = theta.new_zeros({theta.size(0)});
    const auto blocks = conditionals(theta);
    for (size_t i = 0; const auto& [name, units, offset] : layer_) {
      const auto each = blocks[i++]->log_normaliser();
      total +=
          (free.defined() ? each * free.slice(1, offset, offset + units.width(), units.states) : each).sum(1);
    }
    return total;
  }

  /// Gives the discrete blocks of θ the fields that `field` makes.
  void set_discrete(const Tensor& theta, const std::function<Tensor(const Block&)>& field) const {
    for (int64_t first = 0, i = 0; const auto& block : layer_) {
      if (block.units.discrete()) theta.narrow(1, first, block.units.width()).copy_(field(block));
      first += block.units.width() * std::ssize(fits_[i++].family->probe_points());
    }
  }

  bool is_affine() const { return std::ranges::none_of(fits_, &Fit::by_differences); }

 private:
  const Layer& layer_;
  const std::vector<Fit>& fits_;
};

/// A component is a product over the units of both layers. At a fixed point of mean field it is a fixed point
/// of every distribution on the path too, so its chains stay in their mode.
class GibbsPath : public AnnealingPath {
 public:
  explicit GibbsPath(Target& target)
      : target_(target),
        derivation_(target.derivation()),
        visible_(target.layer(), derivation_.analysis().visible),
        hidden_(derivation_.model().hidden_layer(), derivation_.analysis().hidden) {}

  /// Discrete visible units get the states' frequencies, and discrete hidden ones are uniform. The others
  /// get their average natural parameters, since an average of valid ones is valid.
  Base fitted(const Tensor& states) override {
    auto generator = make_generator(0);
    const auto draw_visible = [&](const Tensor& v) {
      return visible_theta(hidden_.sample(hidden_theta(v), generator));
    };
    const auto theta_v = target_.in_batches(draw_visible, states).mean(1);
    const auto theta_h = target_.in_batches([&](const Tensor& v) { return hidden_theta(v); }, states).mean(1);
    visible_.set_discrete(theta_v, [&](const Block& block) {
      const auto own = states.narrow(2, block.offset, block.units.width());
      return field_for_means(block.units, smoothed_means(block.units, own)).squeeze(1);
    });
    hidden_.set_discrete(theta_h, [&](const Block&) { return theta_h.new_zeros({}); });
    return base_of(states.new_zeros({target_.rows(), 1}, torch::kDouble), states.slice(1, 0, 1),
                   theta_v.unsqueeze(1), theta_h.unsqueeze(1));
  }

  Base optima(const Tensor& starts, int64_t most, Generator& generator) override {
    // An energy that is not affine in its discrete units may mean nothing between their states.
    const bool by_means = visible_.is_affine() && hidden_.is_affine();
    const auto next = [&](const PackedLayer& side, const Tensor& theta) {
      return by_means ? side.mean(theta) : side.sample(theta, generator);
    };
    auto v = starts;
    Tensor theta_v, spread;
    // The mean of a function of real units, from one deviation to each side, which is exact for x and x². At
    // its mean alone, a wide mode would pass for any narrow one that lies inside it.
    const auto expected = [&](const std::function<Tensor(const Tensor&)>& function) {
      return spread.defined() ? (function(v + spread) + function(v - spread)) / 2 : function(v);
    };
    const auto theta_h = [&] {
      return expected([&](const Tensor& x) {
        return target_.in_batches([&](const Tensor& flat) { return hidden_theta(flat); }, x);
      });
    };
    for (int64_t sweep = 1; sweep <= sweeps(); ++sweep) {
      theta_v = target_.in_batches([&](const Tensor& theta) { return visible_theta(next(hidden_, theta)); },
                                   theta_h());
      const auto before = std::exchange(v, target_.with_held(unflat(next(visible_, theta_v.flatten(0, 1)))));
      if (const auto deviation = by_means ? visible_.deviation(theta_v.flatten(0, 1)) : Tensor();
          deviation.defined())
        spread = unflat(deviation) * target_.free();
      if (sweep % 5 == 0 && (v - before).abs().max().item<double>() < 1e-3) break;
    }
    const auto statistics = expected([&](const Tensor& x) { return visible_statistics(x); });
    const auto phi = unflat(visible_.log_normaliser(theta_v.flatten(0, 1), free(v)));
    // Minus the entropy, and so the scores are mean field's bounds on log Z.
    const auto own = (theta_v * statistics).sum(2) - phi;
    const auto scores = -expected([&](const Tensor& x) { return target_.free_energy(x); }) - own;
    const auto [index, used] = distinct_optima(scores, most, margin(), [&](const Tensor& pick) {
      const auto divergence = own - statistics.bmm(taken(theta_v, pick).mT()).squeeze(2) + taken(phi, pick);
      return divergence < 1;
    });
    const auto centres = taken(v, index);
    return base_of(taken(scores, index).to(torch::kDouble).masked_fill(~used, -INFINITY), centres,
                   taken(theta_v, index), taken(theta_h(), index));
  }

  Tensor sample(const Base& base, const Tensor& components, Generator& generator) override {
    const auto theta = taken(base.parts[theta_visible], components).flatten(0, 1);
    return target_.with_held(unflat(visible_.sample(theta, generator)));
  }

  Tensor log_densities(const Base& base, const Tensor& states) override {
    const auto statistics = visible_statistics(states), theta = base.parts[theta_visible];
    // BLAS would copy all the states for a product with one column.
    return (base.size() == 1 ? (statistics * theta).sum(2, true) : statistics.bmm(theta.mT())) -
           base.parts[phi_visible].unsqueeze(1);
  }

  void start(const Base& base, const Tensor& states, const Tensor& components) override {
    base_ = base;
    states_ = states;
    components_ = components;
  }

  Tensor step(double from, double to, Generator& generator) override {
    const auto v = states_.flatten(0, 1);
    const auto [rest, natural] = derivation_.marginal(v);
    const auto eta = PackedLayer::packed(natural, v);
    const auto log_q = log_densities(base_, states_) - base_.parts[phi_hidden].unsqueeze(1);
    Tensor gain, h;
    if (base_.size() == 1) {
      // The weights are least noisy with the hidden units summed out.
      const auto after = blend(theta_hidden, eta, to);
      gain = unflat(hidden_.log_normaliser(after) - hidden_.log_normaliser(blend(theta_hidden, eta, from))) +
             (from - to) * (unflat(rest.expand({v.size(0)})) + log_q.squeeze(2));
      h = hidden_.sample(after, generator);
    } else {
      // That would cost a pass for each component. So the hidden units are drawn, and the component is summed
      // out.
      h = hidden_.sample(blend(theta_hidden, eta, from), generator);
      const auto statistics = hidden_.statistics(h);
      const auto joint = log_q + unflat(statistics).bmm(base_.parts[theta_hidden].mT());
      const auto scores = tempered_scores(joint, base_.log_weights, to);
      gain = scores.logsumexp(2) - tempered_scores(joint, base_.log_weights, from).logsumexp(2) +
             (from - to) * unflat(rest - (eta * statistics).sum(1));
      components_ = draw_index(scores, generator);
    }
    states_ =
        target_.with_held(unflat(visible_.sample(blend(theta_visible, visible_theta(h), to), generator)));
    return gain;
  }

  Tensor states() const override { return states_; }
  int64_t usual_temperatures() const override { return 20'000; }
  double seconds_for_a_step() const override { return seconds_for_a_move(derivation_, "gibbs", 0); }
  double seconds_for_a_climb() const override { return static_cast<double>(sweeps()) * seconds_for_a_step(); }

 private:
  enum Part : uint8_t { theta_visible, theta_hidden, phi_visible, phi_hidden };

  int64_t sweeps() const { return target_.rows() == 1 ? 30 : 15; }
  /// Mean field's bound may fall short by some nats for every hundred units.
  double margin() const { return 20 + 0.05 * static_cast<double>(target_.width()); }

  Tensor unflat(const Tensor& flat) const {
    return flat.unflatten(0, {target_.rows(), flat.size(0) / target_.rows()});
  }
  Tensor free(const Tensor& like) const {
    return target_.holds_units() ? ~target_.held(like.size(1), target_.width()) : Tensor();
  }
  Tensor visible_statistics(const Tensor& states) const {
    return unflat(visible_.statistics(states.flatten(0, 1), free(states)));
  }
  Tensor hidden_theta(const Tensor& v) { return PackedLayer::packed(derivation_.hidden_natural(v), v); }
  Tensor visible_theta(const Tensor& h) { return PackedLayer::packed(derivation_.visible_natural(h), h); }

  /// β·η + (1 − β)·θ of each chain's component, flat.
  Tensor blend(Part part, const Tensor& eta, double beta) const {
    const auto theta = base_.size() == 1 ? base_.parts[part] : taken(base_.parts[part], components_);
    return torch::add(theta * (1 - beta), unflat(eta), beta).flatten(0, 1);
  }

  Base base_of(const Tensor& log_weights, const Tensor& centres, const Tensor& theta_v,
               const Tensor& theta_h) {
    // The chains mix worst near the model.
    constexpr double crowding = 3;
    return {log_weights,
            centres,
            {theta_v, theta_h, unflat(visible_.log_normaliser(theta_v.flatten(0, 1), free(theta_v))),
             unflat(hidden_.log_normaliser(theta_h.flatten(0, 1)))},
            crowding};
  }

  Target& target_;
  Derivation& derivation_;
  PackedLayer visible_;
  PackedLayer hidden_;
  Base base_{};
  Tensor states_;
  Tensor components_;
};

}  // namespace

std::unique_ptr<AnnealingPath> make_gibbs_path(Target& target) { return std::make_unique<GibbsPath>(target); }

}  // namespace harmonium::detail
