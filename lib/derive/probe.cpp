#include "derive/probe.hpp"

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

// One coupled pair of bits shows in a row with probability 1/8, and so is missed with probability 4e-8.
constexpr int64_t rows = 128;

}  // namespace

Probe::Probe(const Energy& energy)
    : energy_(energy),
      model_(energy.model()),
      options_(model_.tensor_options()),
      generator_(make_generator(1)),
      v_(random_states(model_.visible_layer(), rows, options_, generator_)) {
  for (const auto& block : model_.hidden_layer())
    h_.push_back(random_states(block.units, rows, options_, generator_));
}

bool Probe::finite() const {
  try {
    return energy_(v_, h_).isfinite().all().item<bool>();
  } catch (const c10::Error&) {
    return false;  // A float32 tensor that is not registered, or a parameter outside its domain.
  }
}

bool Probe::negligible(const Tensor& difference, const Tensor& size) const {
  const double tolerance = options_.dtype() == torch::kDouble ? 1e-11 : 1e-4;
  return !(difference.abs() > tolerance * (size + 1)).any().item<bool>();
}

void Probe::require_separate_rows() {
  const auto base = energy_(v_, h_);
  if (!negligible(energy_(v_, h_) - base, base.abs())) {
    fail(
        "the energy gives different values for the same input; draw any noise from LibTorch's default "
        "generator");
  }
  for (const int64_t parity : {0, 1}) {
    const auto kept = (torch::arange(rows, options_.dtype(torch::kLong)) % 2 == parity).unsqueeze(1);
    const auto v = torch::where(kept, v_, random_states(model_.visible_layer(), rows, options_, generator_));
    auto h = h_;
    for (size_t i = 0; i < h.size(); ++i) {
      h[i] =
          torch::where(kept, h[i], random_states(model_.hidden_layer()[i].units, rows, options_, generator_));
    }
    if (!negligible((energy_(v, h) - base) * kept.squeeze(1), base.abs())) {
      fail(
          "the energy mixes rows, as batch normalisation does, so a row has no derivative of its own; "
          "compute each row's energy from that row alone");
    }
  }
}

/// Continuous states range over three orders of magnitude, since one point proves nothing about a family.
Tensor Probe::spread_states(const Units& units) {
  const auto states = random_states(units, rows, options_, generator_);
  return units.discrete() ? states : states * torch::logspace(-1.5, 1.5, rows, 10, options_).unsqueeze(1);
}

/// With the units split into groups a and b, E(a,b) + E(a′,b′) = E(a′,b) + E(a,b′) unless the groups
/// interact.
void Probe::require_independent(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                                const char* given) {
  std::vector<Tensor> first;
  std::vector<Tensor> second;
  for (const auto& block : layer) {
    first.push_back(spread_states(block.units));
    second.push_back(spread_states(block.units));
  }
  const auto base = energy(first);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    const auto in_a =
        random_states(binary(units.count()), rows, options_, generator_).repeat_interleave(units.states, 1) >
        0;
    for (size_t j = i; j < layer.size(); ++j) {
      auto a = first;
      auto b = first;
      auto both = first;
      a[i] = i == j ? torch::where(in_a, second[i], first[i]) : second[i];
      b[j] = i == j ? torch::where(in_a, first[i], second[i]) : second[j];
      both[i] = second[i];
      both[j] = second[j];
      const auto energies = torch::stack({base, energy(both), -energy(a), -energy(b)});
      if (negligible(energies.sum(0), energies.abs().sum(0))) continue;
      const auto which = i == j ? fmt::format("the units of {} block '{}'", side, layer[i].name)
                                : fmt::format("{} blocks '{}' and '{}'", side, layer[i].name, layer[j].name);
      fail("{} are coupled to each other, so they are not independent given {}", which, given);
    }
  }
}

bool Probe::fits(const BlockEnergy& energy, const Block& block, const Fit& fit) {
  const auto natural = natural_parameters(energy, {block}, {fit}, v_).front();
  // E + η·T(x) is the same at every x.
  std::vector<Tensor> rests;
  Tensor size = torch::zeros({rows}, options_);
  for (const auto& x : {spread_states(block.units), random_states(block.units, rows, options_, generator_)}) {
    const auto terms = torch::cat({energy({x}).unsqueeze(1), inner_product(*fit.family, natural, x)}, 1);
    rests.push_back(terms.sum(1));
    size += terms.abs().sum(1);
  }
  return size.isfinite().all().item<bool>() && negligible(rests[0] - rests[1], size);
}

std::vector<Fit> Probe::fit(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                            const char* given) {
  require_independent(energy, layer, side, given);
  std::vector<Tensor> others;
  for (const auto& block : layer) others.push_back(random_states(block.units, rows, options_, generator_));
  std::vector<Fit> found;
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto alone = [&](const std::vector<Tensor>& x) {
      auto blocks = others;
      blocks[i] = x.front();
      return energy(blocks);
    };
    const auto families = families_on(layer[i].units.support);
    const auto match =
        std::ranges::find_if(families, [&](const auto& family) { return fits(alone, layer[i], {family}); });
    if (match != families.end()) {
      found.push_back({*match});
    } else if (layer[i].units.discrete()) {
      found.push_back({families.front(), true});
    } else {
      std::vector<std::string> names;
      names.reserve(families.size());
      for (const auto& family : families) names.push_back(family->name());
      fail("the conditional of {} block '{}' is outside the families for {} units ({})", side, layer[i].name,
           layer[i].units.support, fmt::join(names, ", "));
    }
  }
  return found;
}

std::vector<Fit> Probe::fit_hidden() {
  try {
    return fit([&](const auto& h) { return energy_(v_, h); }, model_.hidden_layer(), "hidden", "v");
  } catch (const Error& error) {
    fail("{}. Write the energy as A(v) − Σⱼ ηⱼ(v)·T(hⱼ), with the statistics T of a registered family",
         error.what());
  }
}

std::vector<Fit> Probe::fit_visible() {
  return fit([&](const auto& v) { return energy_(join_blocks(v), h_); }, model_.visible_layer(), "visible",
             "h");
}

}  // namespace harmonium::detail
