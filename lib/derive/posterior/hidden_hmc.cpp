// Draws of hidden units that have no conditional in closed form, such as the code of a decoder network.
#include "derive/moves/hmc.hpp"
#include "derive/posterior/layered.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"

namespace harmonium::detail {

/// A sweep is a trajectory with the first layer summed out, and then Gibbs over the layers. The first round
/// of sweeps cools from β = 0.05, so that chains settle in the deeper modes, and finds a step size for each
/// row. Rounds then follow until the energy has stopped falling.
Layered::Blocks Layered::draw_with_hmc(const Tensor& v, int64_t sweeps, Generator& generator) {
  constexpr int64_t round = 10, leapfrog_steps = 10, most_sweeps = 500;
  constexpr double target_acceptance = 0.75;
  const auto& model = whole_.model();
  require_layer(model, model.visible_layer(), v, "v");
  Blocks h, stay;
  for (const auto& block : model.hidden_layer()) {
    const bool moves = std::ranges::count(whole_.analysis().layers->by_hmc, h.size()) > 0;
    h.push_back(random_states(block.units, v.size(0), v.options(), generator));
    stay.push_back(torch::full_like(h.back(), !moves, torch::kBool));
  }
  const auto held = view(0).given(torch::ones_like(v, torch::kBool), stay);
  auto step_size = v.new_full({v.size(0), 1}, 0.1);
  Tensor earlier;
  for (int64_t done = 1;; ++done) {
    const auto beta =
        done < round ? v.new_full({1, 1}, std::pow(0.05, 1 - static_cast<double>(done) / round)) : Tensor();
    const auto [moved, probability] =
        hmc_move(derivation(0), view(0).given(v, h), held, beta, step_size, leapfrog_steps, generator);
    view(0).put_given(h, moved);
    sweep(v, h, generator, beta);
    // A step size that followed its own chain to the end would bias the draw.
    if (done <= round + round / 2)
      step_size = (step_size * (probability - target_acceptance).exp()).clamp_max(10);
    if (done == round + round / 2) step_size = 0.7 * step_size;
    if (sweeps > 0 && done >= round + sweeps) return h;
    if (sweeps > 0 || done % round != 0 || done == round) continue;
    const auto energy = derivation(0).free_energy(view(0).given(v, h)),
               fall = earlier.defined() ? earlier - energy : Tensor();
    if (fall.defined() && !(fall.mean() > 2 * fall.std() / std::sqrt(v.size(0))).item<bool>()) return h;
    earlier = energy;
    if (done < most_sweeps) continue;
    warn(
        fmt::format("chains over the hidden units of {} still lose energy after {} trajectories, so their "
                    "draws may be biased; set the option 'sweeps' higher",
                    title_of(model), most_sweeps));
    return h;
  }
}

}  // namespace harmonium::detail
