// Whether exact score matching may be used, and if not, what is known and what is merely not proved.
#include <torch/utils.h>

#include "derive/derivation.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/score/poles.hpp"
#include "derive/score/slopes.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"

namespace harmonium::detail {
namespace {

constexpr auto how_to_vouch = "assume_smooth(), or --assume-smooth";

/// The order of the lowest derivative that is seen to jump along some random lines; 0 if none is.
int order_of_jump(const Derivation& derivation) {
  const Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  auto& model = derivation.model();
  const auto& analysis = derivation.analysis();
  const ScopedParameterCopy parameter_copy(model, analysis.probe_type);
  parameter_copy.nudge(Nudge::away_from_zero, 0.3);
  const auto rows = std::clamp<int64_t>((1 << 16) / analysis.numbers_per_row, 2, 32);
  const auto [v, h] = sample_states(model, rows);
  const auto energy = [&](const Tensor& x) {
    auto blocks = h;
    for (auto& block : blocks) block = block.repeat({x.size(0) / rows, 1});
    return Energy(model, 0)(x, blocks);
  };
  const SlopeCheck check{energy, v, random_direction(model, v), analysis.rows_alike};
  try {
    return has_jump(check, 1) ? 1 : has_jump(check, 2) ? 2 : 0;
  } catch (const std::exception&) {
    return 0;  // A line has left the energy's domain.
  }
}

std::string verdict_on(const Derivation& derivation, const std::string& roughness) {
  switch (order_of_jump(derivation)) {
    case 1:
      return fmt::format(
          "{}, and the energy's slope does jump. The density is not smooth, so exact score matching would "
          "converge to "
          "a wrong answer; use a smooth form, such as (u.square() + 1e-3).sqrt() for |u|, or use dsm or nce",
          roughness);
    case 2:
      return fmt::format(
          "{}, and the energy's curvature does jump. Where the parameters move that jump, the gradient of "
          "exact score "
          "matching misses it, so the density is not smooth enough; use a cube for a square, or dsm or nce, "
          "or vouch "
          "for the energy with {}",
          roughness, how_to_vouch);
    default:
      return fmt::format(
          "{}, so the density is not proved smooth, though no kink was found. If it is not smooth, use dsm "
          "or nce. If "
          "you know that it is, vouch for it with {}",
          roughness, how_to_vouch);
  }
}

}  // namespace

void Derivation::require_smooth(const Tensor& v) {
  require_layer(analysis_->v.options(), model_.visible_layer(), v, "v");
  ++ModelCache::of(model_)->smoothness_requests;
  // A domain's coordinates would hide from the analysis that its units keep off the edge.
  const bool on_domain = any_units(model_.visible_layer(), has_domain);
  if (auto& real = on_real_line(); &real != this && !on_domain) return real.require_smooth(to_real_line(v));
  for (const auto& block : all_units(model_.visible_layer(), is_real) ? Layer() : model_.modelled_layer()) {
    if (is_real(block.units) || has_domain(block.units) ||
        (has_steps(block.units) && !analysis_->scored.empty()) ||
        (has_chart(block.units) && !analysis_->layers))
      continue;
    fail("block '{}' is {}, and exact score matching needs a density on the whole real line; use dsm or nce",
         block.name, block.units.support);
  }
  const Unrecorded unrecorded;
  if (!model_.is_assumed_smooth()) require_proved_smooth();
  if (const auto fault = score_fault(); !fault.empty()) throw Error(fault);
  checks_.derivatives(v, 1);
  checks_.derivatives(v, 2);
}

void Derivation::require_proved_smooth() {
  const auto& smoothness = analysis_->structure.smoothness;
  auto roughness = smoothness.roughness;
  bool has_poles = !smoothness.poles.empty();
  if (smoothness.for_want_of_values) {
    // Smooth for some parameters only, as log(1 + a·u²) is for a ≥ 0. So the present ones decide, at each
    // call.
    const auto record = tracked_record(Energy(model_, 0), 2);
    const auto now =
        read_smoothness(Provenance(record, record), Provenance::fixed | Provenance::parameter, model_);
    roughness = now.roughness;
    has_poles = !now.poles.empty();
  }
  if (!roughness.empty()) {
    auto& verdict = analysis_->rough_verdicts[roughness];
    if (verdict.empty()) verdict = verdict_on(*this, roughness);
    fail("{}: {}", title_of(model_), verdict);
  }
  auto& attracting = analysis_->always_attracting;
  if (has_poles && !attracting) attracting = always_attracting_pole(*this);
  if (has_poles && !attracting.value().empty()) {
    fail(
        "{}: '{}' on a path from v has a pole that attracts, at any parameters that were tried. The density "
        "is not "
        "smooth there but infinite, so exact score matching has no minimum; turn the sign round, or soften "
        "the pole, "
        "as in 1 / (r.square() + 1e-3)",
        title_of(model_), attracting.value());
  }
}

}  // namespace harmonium::detail
