#include "samplers/transition.hpp"

#include <torch/utils.h>

#include "backend/replay.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "samplers/steps.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

std::string choose_method(Derivation& derivation, const SamplerOptions& options) {
  if (options.leapfrog_steps < 1 || options.temperatures < 1 || !(options.least_beta > 0) ||
      options.least_beta > 1)
    fail("a sampler needs at least 1 leapfrog step and 1 temperature, and a least β above 0 and at most 1");
  const auto layer = derivation.model().modelled_layer();
  std::vector<std::string> suitable;
  if (derivation.visible_factorises()) suitable.emplace_back("gibbs");
  if (!derivation.analysis().layers) {
    const auto continuous = std::ranges::count_if(layer, has_slope, &Block::units),
               stepped = std::ranges::count_if(layer, has_steps, &Block::units);
    if (stepped == std::ssize(layer)) suitable.emplace_back("single-site");
    if (uniform_discrete_units(derivation.model().visible_layer())) suitable.emplace_back("gwg");
    if (continuous == std::ssize(layer)) suitable.insert(suitable.end(), {"hmc", "mala", "langevin"});
    if (continuous > 0 && stepped > 0 && continuous + stepped == std::ssize(layer))
      suitable.emplace_back("mixed");
  }
  if (suitable.empty())
    fail("no sampler suits units of a support of their own when {}", derivation.analysis().visible_obstacle);
  if (options.method != "auto" && std::ranges::find(suitable, options.method) == suitable.end())
    fail("sampler '{}' is not one that suits this model; choose from {}", options.method,
         fmt::join(suitable, ", "));
  require_langevin_options(layer, options);
  return options.method == "auto" ? suitable.front() : options.method;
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

/// What the chains hold, with the model's context. Undefined if nothing is held.
Tensor held_units(const Model& model, const Chains& chains) {
  auto held = chains.held;
  if (held.defined()) {
    if (held.sizes() != chains.v.sizes() || held.scalar_type() != torch::kBool ||
        held.device() != chains.v.device())
      fail("the chains' mask must be booleans of the shape {} of their v, on the same device",
           chains.v.sizes().vec());
    held = held.clone();
    for (const auto& [name, units, offset] : model.visible_layer()) {
      if (units.states == 1) continue;  // To hold one column of a one-hot unit is to hold the unit.
      const auto columns = held.narrow(1, offset, units.width()).unflatten(1, {-1, units.states});
      columns.copy_(columns.any(2, true));
    }
  }
  if (model.context_width() == 0) return held;
  if (!held.defined()) held = torch::zeros_like(chains.v, torch::kBool);
  held.slice(1, -model.context_width()).fill_(true);
  return held;
}

}  // namespace

Transition::Transition(Model& model, const SamplerOptions& options) : whole_(model), options_(options) {
  if (whole_.analysis().layers) {
    layered_.emplace(whole_);
    if (layered_->has_hmc() || !whole_.visible_factorises()) mover_ = &layered_->derivation(0);
  }
  method_ = choose_method(*mover_, options);
}

std::string quickest_method(Model& model) {
  const torch::NoGradGuard no_gradients;
  auto method = sampler_method(model);
  const auto units = uniform_discrete_units(model.visible_layer());
  constexpr int64_t short_sweep = 64;
  Derivation derivation(model);
  if (method != "single-site" || !units || units->count() <= short_sweep || derivation.analysis().layers)
    return method;
  const auto row = reference_state(*units, model.tensor_options());
  return !derivation.independent_units(row).empty() || derivation.pairwise(row) ? method : "gwg";
}

Tensor Transition::state_at(const Tensor& v, Tensor hidden, Generator& generator) {
  if (!layered_) return v;
  if (!hidden.defined())
    hidden = join_blocks(layered_->has_hmc() ? layered_->draw(v, 1, generator)
                                             : layered_->sample(layered_->mean_field(v), generator));
  require_layer(whole_.model(), whole_.model().hidden_layer(), hidden, "the chains' hidden units");
  if (hidden.size(0) != v.size(0))
    fail("the chains' hidden units belong to another number of chains; clear them to start afresh");
  return torch::cat({v, hidden}, 1);
}

void Transition::move_by_blocks(Chains& chains, const Tensor& beta, Generator& generator) {
  const auto& model = whole_.model();
  const auto columns = width(model.visible_layer());
  const auto v = layered_ ? chains.v.narrow(1, 0, columns) : chains.v;
  if (layered_) {
    auto h = split_blocks(model.hidden_layer(), chains.v.slice(1, columns));
    layered_->sweep(v, h, generator, beta);
    last_h_ = join_blocks(h);
  } else {
    last_h_ =
        model.hidden_layer().empty() ? v.narrow(1, 0, 0) : whole_.hidden_given(v, beta).sample(generator);
  }
  auto drawn = last_conditionals_.emplace(whole_.modelled_given(v, last_h_, beta)).sample(generator);
  if (chains.held.defined())
    drawn = torch::where(chains.held, v, torch::constant_pad_nd(drawn, {0, model.context_width()}));
  chains.v = layered_ ? torch::cat({drawn, last_h_}, 1) : drawn;
}

FastPath* Transition::path_of_sweeps(const Chains& chains) {
  const bool plain = method_ == "gibbs" && !whole_.analysis().structure.hidden.coupled() &&
                     !chains.held.defined() && last_h_.numel() > 0;
  return plain && whole_.admit(Quantity::visible_given, last_h_) != nullptr
             ? whole_.admit(Quantity::free_energy, chains.v)
             : nullptr;
}

void Transition::move(Chains& chains, const Tensor& beta, Generator& generator) {
  if (method_ == "gibbs") return move_by_blocks(chains, beta, generator);
  const auto columns = width(whole_.model().visible_layer());
  const auto held = chains.held;
  Layered::Blocks h;
  if (layered_) {  // The first layer is summed out here, so its part of the state goes stale.
    h = split_blocks(whole_.model().hidden_layer(), chains.v.slice(1, columns));
    chains.v = layered_->view(0).given(chains.v.narrow(1, 0, columns), h);
    if (held.defined()) chains.held = torch::constant_pad_nd(held, {0, chains.v.size(1) - columns});
  }
  if (method_ == "single-site" || method_ == "mixed") single_site_step(*mover_, chains, {beta}, generator);
  if (method_ == "gwg") gradient_step(*mover_, chains, {beta}, generator);
  if (method_ == "langevin") langevin_step(*mover_, chains, {beta}, generator, options_);
  if (method_ == "hmc" || method_ == "mala" || method_ == "mixed") {
    hamiltonian_step(*mover_, chains, {beta}, generator, method_ == "mala" ? 1 : options_.leapfrog_steps,
                     options_.adapt ? chains.v.size(0) : 0);
  }
  if (!layered_) return;
  const auto v = layered_->view(0).put_given(h, chains.v);
  chains.v = torch::cat({v, join_blocks(h)}, 1);
  chains.held = held;
}

Tensor Transition::potential(const Tensor& states) {
  const auto& model = whole_.model();
  const auto v = states.narrow(1, 0, width(model.visible_layer())).contiguous();
  if (last_h_.defined()) return whole_.energy()(v, split_blocks(model.hidden_layer(), last_h_));
  if (!layered_) return mover_->free_energy(v);
  return mover_->free_energy(
      layered_->view(0).given(v, split_blocks(model.hidden_layer(), states.slice(1, v.size(1)))));
}

Chains Transition::run(Chains chains, int64_t steps, Generator& generator,
                       const std::function<void(const Tensor&, const Tensor&)>& after_step) {
  const auto& model = whole_.model();
  require_layer(model, model.visible_layer(), chains.v, "the chains' v");
  if (!chains.step_size.defined()) chains.step_size = torch::full({}, 0.05, chains.v.options());
  auto local = generator_on(chains.v.device(), generator);
  const auto count = chains.v.size(0), columns = chains.v.size(1), levels = options_.temperatures;
  const auto given_mask = std::exchange(chains.held, held_units(model, chains));
  Tensor betas, beta;
  if (levels > 1) {
    if (!chains.replicas.defined()) chains.replicas = chains.v.repeat({levels - 1, 1});
    if (chains.replicas.size(0) != (levels - 1) * count)
      fail(
          "the chains' replicas belong to another number of chains or temperatures; clear them to start "
          "afresh");
    betas = torch::linspace(0, std::log(options_.least_beta), levels, chains.v.options()).exp();
    beta = betas.repeat_interleave(count).unsqueeze(1);
    const auto all = torch::cat({chains.v, chains.replicas});
    if (chains.held.defined()) chains.held = chains.held.repeat({levels, 1});
    chains.v = chains.held.defined() ? torch::where(chains.held, chains.v.repeat({levels, 1}), all) : all;
  }
  chains.v = state_at(chains.v, chains.hidden, local);
  Sweeps sweeps(chains.v.device(), steps, local);
  Tensor estimate;
  const Accelerator::Work sweep = [&] {
    auto moved = chains;
    move(moved, beta, local);
    if (levels > 1)
      swap_neighbours(moved.v.unflatten(0, {levels, count}), potential(moved.v).clone().view({levels, count}),
                      betas, local);
    for (const auto part : {&Chains::v, &Chains::step_size, &Chains::acceptance})
      sweeps.carry(chains.*part, moved.*part);
    if (after_step && last_conditionals_)
      sweeps.carry(estimate, torch::constant_pad_nd(last_conditionals_->mean().narrow(0, 0, count),
                                                    {0, model.context_width()}));
  };
  for (int64_t step = 0; step < steps; ++step) {
    // The first sweep has tested both conditionals on these chains, and the others need not leave the tape.
    if (auto* path = step == 1 && levels == 1 && !after_step ? path_of_sweeps(chains) : nullptr) {
      sweeps.settle();
      chains.v = path->gibbs(chains.v, steps - 1, local);
      break;
    }
    poll_host();
    sweeps.run(sweep);
    if (!after_step) continue;
    const auto lasting = [&](const Tensor& x) { return sweeps.may_replay() ? x.clone() : x; };
    const auto v = lasting(chains.v.narrow(0, 0, count).narrow(1, 0, columns));
    after_step(v, estimate.defined() ? lasting(estimate) : v);
  }
  if (layered_) {
    chains.hidden = chains.v.slice(1, columns).contiguous();
    chains.v = chains.v.narrow(1, 0, columns).contiguous();
  }
  if (levels > 1) {
    chains.replicas = chains.v.slice(0, count);
    chains.v = chains.v.slice(0, 0, count);
  }
  chains.held = given_mask;
  return chains;
}

}  // namespace harmonium::detail
