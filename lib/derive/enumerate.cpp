#include "derive/enumerate.hpp"

#include "derive/posterior/layered.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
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

double enumeration_bits(Model& model) {
  const Inspecting inspecting;
  return enumeration_bits(Derivation(summable(model)));
}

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

Tensor Derivation::log_partition(bool over_hidden) {
  const auto& layer = over_hidden ? model_.hidden_layer() : model_.visible_layer();
  const auto count = state_count(layer), chunk = chunk_size(count, (1 << 22) / analysis_->numbers_per_row);
  const auto chunks = (count + chunk - 1) / chunk;
  const auto states = [=, options = model_.tensor_options()](int64_t index) {
    return enumerate_states(layer, index * chunk, std::min(count, (index + 1) * chunk), options);
  };
  // [1], by either path.
  const auto log_sum = [=](auto& path, int64_t index) {
    return (-(over_hidden ? path.hidden_free_energy(states(index)) : path.free_energy(states(index))))
        .logsumexp(0, true);
  };
  const auto quantity = over_hidden ? Quantity::visible_given : Quantity::free_energy;
  auto* fast = admit(quantity, states(0));
  if (chunks == 1) return (fast != nullptr ? log_sum(*fast, 0) : log_sum(general_, 0)).squeeze(0);

  std::vector<Tensor> sums;
  if (fast == nullptr || !obstacle(quantity, count - (chunks - 1) * chunk).empty()) {
    const auto part = [=](const GeneralPath& path, const auto& /*inputs*/, int64_t i) {
      return log_sum(path, i);
    };
    sums.push_back(general_.in_chunks(part, {}, chunks));
  }
  const auto& program = fast != nullptr ? fast->constants().program : nullptr;
  for (int64_t index = 0, last = sums.empty() ? chunks : 0; index < last; ++index) {
    std::vector<Tensor> read;
    for (const auto slot : program->constant_slots()) read.push_back(fast->constants().recorded[slot]);
    const auto part = [=, analysis = analysis_, options = fast->constants().options](const auto& values) {
      Constants constants{program, {}, options};
      for (size_t next = 0; const auto slot : program->constant_slots()) {
        constants.recorded.resize(slot + 1);
        constants.recorded[slot] = values[next++];
      }
      FastPath path(*analysis, *analysis->plan, constants);
      return log_sum(path, index);
    };
    poll_host();
    sums.push_back(recomputed(part, read));
  }
  return torch::cat(sums).to(torch::kDouble).logsumexp(0).to(model_.tensor_options());
}

}  // namespace detail

void require_enumerable(Model& model) {
  const detail::Inspecting inspecting;
  detail::require_few_bits(detail::Derivation(detail::summable(model)));
}

Tensor log_partition(Model& model) {
  if (auto& view = detail::summable(model); &view != &model) return log_partition(view);
  detail::Derivation whole(model);
  return whole.log_partition(detail::require_few_bits(whole) < detail::state_bits(model.visible_layer()));
}

}  // namespace harmonium
