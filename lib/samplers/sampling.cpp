#include "harmonium/sampling.hpp"

#include <torch/utils.h>

#include "derive/layered.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "samplers/transitions.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::Derivation;
using detail::fail;

/// What moves v. Sampled hidden units move with it, unless block Gibbs can take v by itself.
Derivation& mover(Derivation& derivation, std::optional<detail::Layered>& layered) {
  if (!derivation.analysis().layers) return derivation;
  layered.emplace(derivation);
  return derivation.analysis().visible.empty() ? layered->derivation(0) : derivation;
}

std::string choose_method(const Derivation& derivation, const SamplerOptions& options) {
  if (options.leapfrog_steps < 1 || options.temperatures < 1 || !(options.least_beta > 0) ||
      options.least_beta > 1) {
    fail("a sampler needs at least 1 leapfrog step and 1 temperature, and a least β above 0 and at most 1");
  }
  const auto& layer = derivation.model().visible_layer();
  std::vector<std::string> suitable;
  if (!derivation.analysis().visible.empty()) suitable.emplace_back("gibbs");
  const bool has_free_energy = !derivation.analysis().layers;
  if (has_free_energy && detail::uniform_discrete_units(layer)) suitable.emplace_back("single-site");
  if (has_free_energy && std::ranges::all_of(layer, detail::has_slope, &Block::units)) {
    suitable.insert(suitable.end(), {"hmc", "mala"});
  }
  if (suitable.empty())
    fail("no sampler suits counts, or units of mixed kinds, when {}", derivation.analysis().visible_obstacle);
  if (options.method == "auto") return suitable.front();
  if (std::ranges::find(suitable, options.method) == suitable.end()) {
    fail("sampler '{}' is not one that suits this model; choose from {}", options.method,
         fmt::join(suitable, ", "));
  }
  return options.method;
}

/// Offers a swap between each pair of neighbouring temperatures, from the hottest down, so that a state can
/// reach the cold end in one step. `v` is [temperatures, chains, width] and `potential` [temperatures,
/// chains].
void swap_neighbours(const Tensor& v, const Tensor& potential, const Tensor& betas, Generator& generator) {
  for (int64_t t = betas.size(0) - 2; t >= 0; --t) {
    const auto log_ratio = (betas[t] - betas[t + 1]) * (potential[t] - potential[t + 1]);
    const auto swaps = torch::rand(log_ratio.sizes(), generator, v.options()).log() < log_ratio;
    const auto states = v.narrow(0, t, 2);
    const auto potentials = potential.narrow(0, t, 2);
    states.copy_(torch::where(swaps.unsqueeze(1), states.flip(0), states));
    potentials.copy_(torch::where(swaps, potentials.flip(0), potentials));
  }
}

/// One kind of transition. A state is a row of v, followed by h where the hidden units are sampled.
class Transition {
 public:
  Transition(Model& model, const SamplerOptions& options)
      : whole_(model),
        mover_(mover(whole_, layered_)),
        options_(options),
        method_(choose_method(mover_, options)) {}

  const std::string& method() const { return method_; }

  /// `hidden` is empty or from an earlier state.
  Tensor state_at(const Tensor& v, Tensor hidden, Generator& generator) {
    if (!layered_) return v;
    if (!hidden.defined()) hidden = detail::join_blocks(layered_->sample(layered_->mean_field(v), generator));
    detail::require_layer(whole_.model(), whole_.model().hidden_layer(), hidden, "the chains' hidden units");
    if (hidden.size(0) != v.size(0))
      fail("the chains' hidden units belong to another number of chains; clear them to start afresh");
    return torch::cat({v, hidden}, 1);
  }

  /// Moves the states in `chains.v`. The first `adapting_rows` tune the step size.
  void move(Chains& chains, const Tensor& beta, int64_t adapting_rows, Generator& generator) {
    if (!layered_) return move_visible(chains, beta, adapting_rows, generator);
    const auto columns = width(whole_.model().visible_layer());
    auto v = chains.v.narrow(1, 0, columns);
    auto h = detail::split_blocks(whole_.model().hidden_layer(), chains.v.slice(1, columns));
    if (method_ == "gibbs") {
      layered_->sweep(v, h, generator, beta);
      last_h_ = detail::join_blocks(h);
      chains.v = torch::cat({whole_.visible_given(last_h_, beta).sample(generator), last_h_}, 1);
      return;
    }
    // The first layer is summed out here, and each Gibbs sweep begins by drawing it.
    chains.v = layered_->view(0).given(v, h);
    move_visible(chains, beta, adapting_rows, generator);
    v = layered_->view(0).put_given(h, chains.v);
    chains.v = torch::cat({v, detail::join_blocks(h)}, 1);
  }

  /// What β multiplies in the density that the last move left unchanged.
  Tensor potential(const Tensor& states) {
    const auto& model = whole_.model();
    const auto v = states.narrow(1, 0, width(model.visible_layer())).contiguous();
    if (last_h_.defined()) return whole_.energy()(v, detail::split_blocks(model.hidden_layer(), last_h_));
    if (!layered_) return mover_.free_energy(v);
    return mover_.free_energy(
        layered_->view(0).given(v, detail::split_blocks(model.hidden_layer(), states.slice(1, v.size(1)))));
  }

 private:
  void move_visible(Chains& chains, const Tensor& beta, int64_t adapting_rows, Generator& generator) {
    if (method_ == "gibbs") {
      last_h_ = detail::gibbs_step(mover_, chains, beta, generator);
    } else if (method_ == "single-site") {
      detail::single_site_step(mover_, chains, {beta}, generator);
    } else {
      detail::hamiltonian_step(mover_, chains, {beta}, generator,
                               method_ == "mala" ? 1 : options_.leapfrog_steps,
                               options_.adapt ? adapting_rows : 0);
    }
  }

  Derivation whole_;
  std::optional<detail::Layered> layered_;
  Derivation& mover_;
  SamplerOptions options_;
  std::string method_;
  Tensor last_h_;  // of the last Gibbs step
};

}  // namespace

std::string sampler_method(Model& model, const SamplerOptions& options) {
  return Transition(model, options).method();
}

Chains advance(Model& model, Chains chains, int64_t steps, Generator& generator,
               const SamplerOptions& options) {
  const torch::NoGradGuard no_gradients;
  detail::require_layer(model, model.visible_layer(), chains.v, "the chains' v");
  Transition transition(model, options);
  if (!chains.step_size.defined()) chains.step_size = torch::full({}, 0.05, chains.v.options());
  auto local = detail::generator_on(chains.v.device(), generator);
  const auto count = chains.v.size(0), columns = chains.v.size(1), levels = options.temperatures;
  Tensor betas, beta;
  if (levels > 1) {
    if (!chains.replicas.defined()) chains.replicas = chains.v.repeat({levels - 1, 1});
    if (chains.replicas.size(0) != (levels - 1) * count) {
      fail(
          "the chains' replicas belong to another number of chains or temperatures; clear them to start "
          "afresh");
    }
    betas = torch::linspace(0, std::log(options.least_beta), levels, chains.v.options()).exp();
    beta = betas.repeat_interleave(count).unsqueeze(1);
    chains.v = torch::cat({chains.v, chains.replicas});
  }
  chains.v = transition.state_at(chains.v, chains.hidden, local);
  for (int64_t step = 0; step < steps; ++step) {
    transition.move(chains, beta, levels * count, local);
    if (levels == 1) continue;
    const auto potential = transition.potential(chains.v).clone();
    swap_neighbours(chains.v.unflatten(0, {levels, count}), potential.view({levels, count}), betas, local);
  }
  if (chains.v.size(1) > columns) {
    chains.hidden = chains.v.slice(1, columns).contiguous();
    chains.v = chains.v.narrow(1, 0, columns).contiguous();
  }
  if (levels > 1) {
    chains.replicas = chains.v.slice(0, count);
    chains.v = chains.v.slice(0, 0, count);
  }
  return chains;
}

Chains start_chains(Model& model, int64_t count, Generator& generator) {
  if (count < 1) fail("there must be at least 1 chain, not {}", count);
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto options = model.tensor_options();
  const auto& hidden = model.hidden_layer();
  if (derivation.analysis().visible.empty() ||
      !std::ranges::all_of(hidden, [](const Block& block) { return block.units.discrete(); })) {
    return {detail::random_states(model.visible_layer(), count, options, generator)};
  }
  // Going through the hidden units puts continuous chains where the model's modes are, at its own scale.
  return {
      derivation.visible_given(detail::random_states(hidden, count, options, generator)).sample(generator)};
}

}  // namespace harmonium
