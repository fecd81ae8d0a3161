#include "derive/probe.hpp"

#include "derive/refusals.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

// One coupled pair of bits shows in a row with probability 1/8, and so is missed with probability 4e-8.
constexpr int64_t least_rows = 128;

/// Fewer for a large model. The record has the last word there, or else each batch is tried too.
int64_t affordable_rows(const Model& model, int64_t numbers_per_row) {
  int64_t numbers = 1;
  for (const auto& [name, tensor] : named_state(model)) numbers += tensor.numel();
  return std::min(std::clamp<int64_t>((1 << 25) / numbers, 8, least_rows),
                  std::max<int64_t>((1 << 21) / numbers_per_row, 2));
}

}  // namespace

Probe::Probe(const Energy& energy, int64_t numbers_per_row, const Tensor& v, const Tensor& h)
    : energy_(energy),
      model_(energy.model()),
      options_(model_.tensor_options()),
      generator_(make_generator(1)),
      on_data_(v.defined() || h.defined()),
      rows_(affordable_rows(model_, numbers_per_row)) {
  // Each given row is tried several times, at different states of the other layer.
  const auto given = on_data_ ? (v.defined() ? v : h).detach().to(options_) : Tensor();
  const auto repeated =
      on_data_ ? given.repeat({std::clamp<int64_t>(
                                   std::max<int64_t>((1 << 21) / numbers_per_row, 2) / given.size(0), 1,
                                   std::clamp<int64_t>(least_rows * 4 / given.size(0), 1, least_rows)),
                               1})
               : given;
  if (on_data_) rows_ = repeated.size(0);
  v_ = v.defined() ? repeated : random_states(model_.visible_layer(), rows_, options_, generator_);
  for (const auto& block : model_.hidden_layer()) {
    h_.push_back(h.defined() ? repeated.narrow(1, block.offset, block.units.width())
                             : random_states(block.units, rows_, options_, generator_));
  }
}

bool Probe::finite() const {
  try {
    return energy_(v_, h_).isfinite().all().item<bool>();
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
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
    const auto kept = (torch::arange(rows_, options_.dtype(torch::kLong)) % 2 == parity).unsqueeze(1);
    const auto v = torch::where(kept, v_, random_states(model_.visible_layer(), rows_, options_, generator_));
    auto h = h_;
    for (size_t i = 0; i < h.size(); ++i) {
      h[i] = torch::where(kept, h[i],
                          random_states(model_.hidden_layer()[i].units, rows_, options_, generator_));
    }
    if (!negligible((energy_(v, h) - base) * kept.squeeze(1), base.abs())) {
      fail("{}", mixing_message(""));
    }
  }
}

/// Continuous states range over three orders of magnitude, since one point proves nothing about a family.
Tensor Probe::spread_states(const Units& units) {
  const auto states = random_states(units, rows_, options_, generator_);
  return units.discrete() || has_domain(units) || is_ordered(units)
             ? states
             : states * torch::logspace(-1.5, 1.5, rows_, 10, options_).unsqueeze(1);
}

/// With the units split into groups a and b, E(a,b) + E(a′,b′) = E(a′,b) + E(a,b′) unless the groups
/// interact.
void Probe::require_independent(const BlockEnergy& energy, const Layer& layer, const std::string& side) {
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
        random_states(binary(units.count()), rows_, options_, generator_).repeat_interleave(units.states, 1) >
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
      if (!negligible(energies.sum(0), energies.abs().sum(0)))
        fail("{}", coupled_message(side, layer[i], layer[j], on_data_ ? " on this batch" : ""));
    }
  }
}

bool Probe::survives(const BlockEnergy& energy, const Block& block, const Fit& fit) {
  if (fit.by_differences) return true;
  const auto natural = natural_parameters(energy, {block}, {fit}, v_).front();
  auto states =
      std::vector{random_states(block.units, rows_, options_, generator_), spread_states(block.units)};
  if (on_data_) states.push_back(fit.family->conditional(natural, block.units.states)->sample(generator_));
  // E + η·T(x) is the same at every x.
  Tensor first_terms;
  for (const auto& x : states) {
    const auto terms = torch::cat({energy({x}).unsqueeze(1), inner_product(*fit.family, natural, x)}, 1);
    if (!first_terms.defined()) first_terms = terms;
    const auto size = terms.abs().sum(1) + first_terms.abs().sum(1);
    if ((!on_data_ && !size.isfinite().all().item<bool>()) ||
        !negligible(terms.sum(1) - first_terms.sum(1), size))
      return false;
  }
  return true;
}

std::vector<Fit> Probe::fit(const BlockEnergy& energy, const Layer& layer, const std::string& side,
                            const std::vector<std::vector<Fit>>& fits) {
  require_independent(energy, layer, side);
  std::vector<Tensor> others;
  for (const auto& block : layer) others.push_back(random_states(block.units, rows_, options_, generator_));
  std::vector<Fit> found;
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto alone = [&](const std::vector<Tensor>& x) {
      auto blocks = others;
      blocks[i] = x.front();
      return energy(blocks);
    };
    const auto match =
        std::ranges::find_if(fits[i], [&](const Fit& fit) { return survives(alone, layer[i], fit); });
    if (match == fits[i].end()) fail("{}", outside_message(side, layer[i], on_data_ ? " on this batch" : ""));
    found.push_back(*match);
  }
  return found;
}

std::vector<Fit> Probe::fit_hidden(const std::vector<std::vector<Fit>>& fits) {
  try {
    return fit([&](const auto& h) { return energy_(v_, h); }, model_.hidden_layer(), "hidden", fits);
  } catch (const Error& error) {
    refuse_hidden(error.what());
  }
}

std::vector<Fit> Probe::fit_visible(const std::vector<std::vector<Fit>>& fits) {
  return fit([&](const auto& v) { return energy_(join_blocks(v), h_); }, model_.visible_layer(), "visible",
             fits);
}

}  // namespace harmonium::detail
