#include "derive/score/poles.hpp"

#include "capture/replay.hpp"
#include "derive/parameter_copy.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {
namespace {

/// x·∂E/∂x for each entry x of a pole's site, when all of them are near zero. It is the coefficient of a
/// logarithm, and huge for a power. It is positive where the pole attracts, and 0 where it is too weak to
/// tell.
struct Pull {
  std::string operation;
  Tensor strength;  ///< [sides, entries]
};

/// By site, with the parameters moved by `nudge`.
std::map<size_t, Pull> pulls_of(const Derivation& derivation, double nudge = 0, uint64_t seed = 0) {
  const Unrecorded unrecorded;
  const Inspecting inspecting;
  const Differentiating enabled;
  auto& model = derivation.model();
  const auto type = derivation.analysis().probe_type;
  const ScopedParameterCopy parameter_copy(model, type);
  parameter_copy.nudge(nudge == 0 ? Nudge::none : Nudge::any_sign, nudge, seed);
  const double near = type == torch::kDouble ? 1e-8 : 1e-2;
  const auto record = tracked_record(Energy(model, 0), derivation.analysis().distinct_rows);
  const auto poles =
      read_smoothness(Provenance(record, record), Provenance::fixed | Provenance::parameter, model).poles;
  std::vector<Tensor> inputs;
  for (size_t id = 0; id <= model.hidden_layer().size(); ++id) inputs.push_back(record.values[id].tensor);
  OutsideTensors outside;
  const Replay replay(record, outside);

  std::map<size_t, Pull> pulls;
  for (const auto& [sites, operation, two_sided] : poles) {
    std::vector<Tensor> sides;
    for (const double factor : two_sided ? std::vector{near, -near} : std::vector{near}) {
      std::vector<Tensor> shrunk;
      const auto energy = replay(inputs, [&](size_t id, const Tensor& x) {
        if (std::ranges::count(sites, id) == 0) return x;
        return shrunk.emplace_back(x * factor).clone();  // A later step may write to it.
      });
      const auto slopes = derivatives(energy, shrunk, false);
      auto& side = sides.emplace_back(energy.new_zeros({1}));
      for (size_t i = 0; i < shrunk.size(); ++i) side = side + (shrunk[i].detach() * slopes[i]).flatten();
    }
    const auto strength = torch::stack(sides);
    pulls[sites.front()] = {operation, torch::where(strength.abs() > std::sqrt(near), strength, 0)};
  }
  return pulls;
}

std::string first_that_attracts(const std::map<size_t, Pull>& pulls) {
  for (const auto& [site, pull] : pulls) {
    if ((pull.strength > 0).any().item<bool>()) return pull.operation;
  }
  return {};
}

}  // namespace

std::string attracting_pole(Derivation& derivation) {
  const auto& real =
      any_units(derivation.model().visible_layer(), has_domain) ? derivation : derivation.on_real_line();
  const auto& smoothness = real.analysis().structure.smoothness;
  return smoothness.poles.empty() && !smoothness.for_want_of_values ? ""
                                                                    : first_that_attracts(pulls_of(real));
}

std::string always_attracting_pole(Derivation& derivation) {
  constexpr uint64_t directions = 10;
  auto pulls = pulls_of(derivation);
  for (uint64_t seed = 0; seed < directions; ++seed) {
    for (const double nudge : {2, -2, 100, -100}) {
      if (first_that_attracts(pulls).empty()) return {};
      try {
        for (const auto& [site, other] : pulls_of(derivation, nudge, seed)) {
          if (pulls.contains(site) && pulls[site].strength.sizes() == other.strength.sizes())
            pulls[site].strength.masked_fill_(other.strength < 0, 0);
        }
      } catch (const Error&) {
        continue;  // These parameters are outside the energy's domain.
      }
    }
  }
  return first_that_attracts(pulls);
}

}  // namespace harmonium::detail
