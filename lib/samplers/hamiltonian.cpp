#include "samplers/transitions.hpp"

namespace harmonium::detail {
namespace {

/// β·F in coordinates x that cover the real line: v = exp(x) for positive units, and v = x for the rest.
class Potential {
 public:
  Potential(Derivation& derivation, Tensor beta) : derivation_(derivation), beta_(std::move(beta)) {
    const auto& model = derivation.model();
    for (const auto& block : model.visible_layer()) {
      if (block.units.support != "positive") continue;
      if (!positive_.defined())
        positive_ = torch::zeros({width(model.visible_layer())}, model.tensor_options().dtype(torch::kBool));
      positive_.narrow(0, block.offset, block.units.width()).fill_(true);
    }
  }

  Tensor position(const Tensor& v) const {
    return positive_.defined() ? torch::where(positive_, v.log(), v) : v;
  }
  Tensor visible(const Tensor& x) const {
    return positive_.defined() ? torch::where(positive_, x.exp(), x) : x;
  }

  /// [rows, 1]
  Tensor value(const Tensor& x) const {
    const auto energy = tempered(derivation_.free_energy(visible(x)).unsqueeze(1));
    return positive_.defined() ? energy - (x * positive_).sum(1, true) : energy;
  }

  Tensor force(const Tensor& x) const {
    const auto v = visible(x);
    const auto score = tempered(derivation_.score(v));
    return positive_.defined() ? torch::where(positive_, score * v + 1, score) : score;
  }

 private:
  Tensor tempered(const Tensor& x) const { return beta_.defined() ? x * beta_ : x; }

  Derivation& derivation_;
  Tensor beta_;
  Tensor positive_;
};

}  // namespace

Tensor hamiltonian_step(Derivation& derivation, Chains& state, const Tensor& beta, Generator& generator,
                        int64_t leapfrog_steps, bool adapt) {
  const Potential potential(derivation, beta);
  const auto options = state.v.options();
  const auto uniform = [&] { return torch::rand({state.v.size(0), 1}, generator, options); };
  const auto total_energy = [&](const Tensor& x, const Tensor& momentum) {
    return potential.value(x) + 0.5 * momentum.square().sum(1, true);
  };
  // A random step length keeps trajectories from returning to where they began.
  auto step = state.step_size * (0.5 + uniform());
  if (beta.defined()) step = step * beta.rsqrt();

  auto x = potential.position(state.v);
  auto momentum = torch::randn(x.sizes(), generator, options);
  const auto before = total_energy(x, momentum);
  momentum.addcmul_(step, potential.force(x), 0.5);
  for (int64_t i = 1; i <= leapfrog_steps; ++i) {
    x = x.addcmul(step, momentum);
    momentum.addcmul_(step, potential.force(x), i == leapfrog_steps ? 0.5 : 1);
  }
  const auto gain = before - total_energy(x, momentum);
  const auto probability = torch::where(gain.isfinite(), gain.clamp_max(0).exp(), 0);
  state.v = torch::where(uniform() < probability, potential.visible(x), state.v);
  state.acceptance = probability.mean();

  const double target_acceptance = leapfrog_steps == 1 ? 0.6 : 0.8;
  if (adapt) state.step_size = state.step_size * (0.2 * (state.acceptance - target_acceptance)).exp();
  return beta.defined() ? derivation.free_energy(state.v) : Tensor();
}

}  // namespace harmonium::detail
