#include "derive/enumerate.hpp"

#include "derive/layered.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr int most_bits = 25;

double enumeration_bits(const Derivation& derivation) {
  if (derivation.model().context_width() > 0) return INFINITY;
  const bool factorises = !derivation.analysis().visible.empty();
  return std::min<double>(state_bits(derivation.model().visible_layer()),
                          factorises ? state_bits(derivation.model().hidden_layer()) : INFINITY);
}

double require_few_bits(const Derivation& derivation) {
  if (derivation.analysis().random)
    fail("the energy draws random numbers, so it has no one log Z; call eval() to turn dropout off");
  const double bits = enumeration_bits(derivation);
  if (bits <= most_bits) return bits;
  fail(
      "exact log Z needs a discrete layer of at most {} bits to enumerate, with the other layer independent "
      "given it",
      most_bits);
}

}  // namespace

double enumeration_bits(Model& model) { return enumeration_bits(Derivation(summable(model))); }

bool enumerable(Model& model) { return enumeration_bits(model) <= most_bits; }

double state_bits(const Layer& layer) {
  double bits = 0;
  for (const auto& [name, units, offset] : layer) {
    bits += units.discrete() ? static_cast<double>(units.count()) * std::log2(choices(units)) : INFINITY;
  }
  return bits;
}

int64_t state_count(const Layer& layer) { return std::llround(std::exp2(state_bits(layer))); }

Tensor enumerate_states(const Layer& layer, int64_t begin, int64_t end, const torch::TensorOptions& options) {
  const auto numbers = torch::arange(begin, end).unsqueeze(1);
  std::vector<Tensor> blocks{torch::empty({end - begin, 0}, options)};
  int64_t place = 1;
  for (const auto& [name, units, offset] : layer) {
    std::vector<int64_t> places;
    for (int64_t i = 0; i < units.count(); ++i)
      places.push_back(std::exchange(place, place * choices(units)));
    const auto codes = numbers.div(torch::tensor(places), "floor").remainder(choices(units));
    blocks.push_back(uploaded(states_from_codes(units, codes), options));
  }
  return torch::cat(blocks, 1);
}

}  // namespace detail

void require_enumerable(Model& model) {
  detail::require_few_bits(detail::Derivation(detail::summable(model)));
}

Tensor log_partition(Model& model) {
  if (auto& view = detail::summable(model); &view != &model) return log_partition(view);
  const detail::Derivation whole(model);
  const bool hidden = detail::require_few_bits(whole) < detail::state_bits(model.visible_layer());
  const auto& layer = hidden ? model.hidden_layer() : model.visible_layer();
  const auto count = detail::state_count(layer);
  const auto chunk = std::max<int64_t>(1, (1 << 22) / whole.analysis().numbers_per_row);
  Tensor total;
  for (int64_t begin = 0; begin < count; begin += chunk) {
    const auto part = [=, energy = whole.energy()](const std::vector<Tensor>& /*inputs*/) {
      detail::Derivation derivation(energy.model());
      const auto states = detail::enumerate_states(layer, begin, std::min(count, begin + chunk),
                                                   energy.model().tensor_options());
      return (-(hidden ? derivation.hidden_free_energy(states) : derivation.free_energy(states)))
          .logsumexp(0);
    };
    const auto sum = (count <= chunk ? part({}) : detail::recomputed(part, {}, whole.general().parameters()))
                         .to(torch::kDouble);
    total = begin == 0 ? sum : torch::logaddexp(total, sum);
  }
  return total.to(model.tensor_options());
}

}  // namespace harmonium
