// Annealing down the levels of noise, for an energy that was trained over them.
#include "derive/moves/hmc.hpp"
#include "harmonium/distribution.hpp"
#include "model/layer.hpp"
#include "model/levels.hpp"
#include "samplers/annealing_path.hpp"
#include "samplers/transition.hpp"

namespace harmonium::detail {
namespace {

/// The broad base is fitted at the highest level, and the first tenth of the path leads from it to the model
/// at that level. The rest lowers the level. Noise moves no mass from one mode to another, as a temperature
/// does, so each chain ends in a mode with that mode's probability. Other bases take the plain path.
class LevelPath : public AnnealingPath {
 public:
  LevelPath(Target& target, std::unique_ptr<AnnealingPath> plain)
      : target_(target),
        model_(target.model()),
        plain_(std::move(plain)),
        discrete_(has_steps(model_.visible_layer().front().units)),
        highest_(model_.level_range().highest),
        present_(model_.present_level()),
        top_(view_over_levels(model_, false),
             at_level(target.with_held(Target::free_row(model_).expand({target.rows(), 1, -1})), highest_)
                 .squeeze(1),
             /*shared=*/false),
        bridge_(make_marginal_path(top_)),
        sweeps_(top_.model(), {}) {}

  Base fitted(const Tensor& states) override {
    const int64_t wanted = target_.rows() == 1 ? 2000 : 128;
    const auto many = states.repeat({1, (wanted - 1) / states.size(1) + 1, 1});
    auto generator = make_generator(0);
    const auto noisy = corrupt_rows(model_.modelled_layer(), many.flatten(0, 1), highest_, generator);
    auto base = bridge_->fitted(at_level(target_.with_held(noisy.view_as(many)), highest_));
    base.crowding = 1;
    base.over_levels = true;
    return base;
  }
  Base optima(const Tensor& starts, int64_t most, Generator& generator) override {
    return plain_->optima(starts, most, generator);
  }

  Tensor sample(const Base& base, const Tensor& components, Generator& generator) override {
    return base.over_levels ? without_level_column(model_, bridge_->sample(base, components, generator))
                            : plain_->sample(base, components, generator);
  }
  Tensor log_densities(const Base& base, const Tensor& states) override {
    return base.over_levels ? bridge_->log_densities(base, at_level(states, highest_))
                            : plain_->log_densities(base, states);
  }

  void start(const Base& base, const Tensor& states, const Tensor& components) override {
    base_ = base;
    stage_ = base.over_levels ? Stage::waiting : Stage::plain;
    if (!base.over_levels) return plain_->start(base, states, components);
    states_ = states;
    components_ = components;
  }

  Tensor step(double from, double to, Generator& generator) override {
    if (stage_ == Stage::plain) return plain_->step(from, to, generator);
    if ((from - bridge_end) * (to - bridge_end) < 0) {
      const auto first = step(from, bridge_end, generator);
      return first + step(bridge_end, to, generator);
    }
    if (from + to > 2 * bridge_end) return change_level(level_for(from), level_for(to), generator);
    if (stage_ != Stage::bridge) bridge_->start(base_, at_level(states(), highest_), components_);
    stage_ = Stage::bridge;
    return bridge_->step(from / bridge_end, to / bridge_end, generator);
  }

  Tensor states() const override {
    if (stage_ == Stage::plain) return plain_->states();
    if (stage_ == Stage::bridge) return without_level_column(model_, bridge_->states());
    return stage_ == Stage::waiting ? states_ : states_.slice(1, pilots());
  }

  int64_t usual_temperatures() const override { return bridge_->usual_temperatures(); }
  double seconds_for_a_step() const override { return plain_->seconds_for_a_step(); }
  double seconds_for_a_climb() const override { return plain_->seconds_for_a_climb(); }

 private:
  enum class Stage : uint8_t { plain, waiting, bridge, levels };
  static constexpr double bridge_end = 0.1;

  /// The step size follows these further chains, whose weights are thrown away.
  int64_t pilots() const { return discrete_ ? 0 : target_.rows() == 1 ? 16 : 1; }

  /// Steps of equal Fisher length for the noise: even in log σ, or in the arcsine of √(p/2).
  double level_for(double beta) const {
    const double share = (beta - bridge_end) / (1 - bridge_end);
    if (!discrete_) return highest_ * std::pow(present_ / highest_, share);
    const auto angle = [](double p) { return std::asin(std::sqrt(p / 2)); };
    return 2 * std::pow(std::sin(std::lerp(angle(highest_), angle(present_), share)), 2);
  }

  Tensor at_level(const Tensor& states, double level) const {
    const auto column = states.new_full({states.size(0), states.size(1), 1}, level);
    return with_level_column(model_, states, level_coordinate(model_, column));
  }

  Tensor change_level(double from, double to, Generator& generator) {
    if (stage_ != Stage::levels) {
      const auto own = states();
      const auto copied = torch::arange(pilots(), components_.options()).remainder(own.size(1));
      states_ = torch::cat({own.index_select(1, copied), own}, 1);
      step_size_ = torch::full({}, from * std::pow(target_.width(), -0.25), own.options());
      stage_ = Stage::levels;
    }
    const auto x = at_level(states_, to);
    const auto gain = top_.free_energy(at_level(states_, from)) - top_.free_energy(x);
    const Chains chains{.v = x.flatten(0, 1), .held = top_.held(x.size(1), x.size(2))};
    // A mode narrows with the level at first, and then no more. Half of that is foreseen, and the rest
    // adapted.
    step_size_ = step_size_ * std::sqrt(to / from);
    const auto moved = discrete_ ? sweeps_.run(chains, 1, generator).v : by_hmc(chains, generator);
    states_ = without_level_column(model_, moved.view_as(x));
    return gain.slice(1, pilots());
  }

  Tensor by_hmc(const Chains& chains, Generator& generator) {
    constexpr int64_t leapfrog_steps = 5;
    constexpr double target_acceptance = 0.7;
    // Some steps are short enough for a mode that is narrower than the others.
    const auto shrinking = torch::rand({chains.v.size(0), 1}, generator, chains.v.options()).neg().exp();
    const auto [v, probability] = hmc_move(top_.derivation(), chains.v, chains.held, {},
                                           step_size_ * shrinking, leapfrog_steps, generator);
    const auto accepted = probability.view({target_.rows(), -1}).slice(1, 0, pilots()).mean();
    step_size_ = step_size_ * (0.7 * (accepted - target_acceptance)).exp();
    return v;
  }

  Target& target_;
  Model& model_;
  std::unique_ptr<AnnealingPath> plain_;
  bool discrete_;
  double highest_;
  double present_;
  Target top_;  // With the level as one more unit that is held.
  std::unique_ptr<AnnealingPath> bridge_;
  Transition sweeps_;
  Stage stage_ = Stage::plain;
  Base base_{};
  Tensor components_;
  Tensor states_;  // The pilots first, in the stage of the levels.
  Tensor step_size_;
};

}  // namespace

bool anneals_over_levels(const Target& target) {
  return &target.derivation().model() == &target.model() && is_trained_over_levels(target.model());
}

std::unique_ptr<AnnealingPath> make_annealing_path(Target& target) {
  auto plain = target.moves_by_blocks() ? make_gibbs_path(target) : make_marginal_path(target);
  if (!anneals_over_levels(target)) return plain;
  return std::make_unique<LevelPath>(target, std::move(plain));
}

}  // namespace harmonium::detail
