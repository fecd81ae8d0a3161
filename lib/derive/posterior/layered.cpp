#include "derive/posterior/layered.hpp"

#include <torch/utils.h>

#include "derive/moves/domain_moves.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// The mean of a uniform choice among discrete states, and otherwise the reference state. [1, width].
Tensor neutral_state(const Units& units, const torch::TensorOptions& options) {
  if (!units.discrete()) return reference_state(units, options);
  const double share = 1 / static_cast<double>(choices(units));
  return torch::full({1, units.width()}, share + (1 - share) * low_state(units), options);
}

}  // namespace

Layered::Layered(Derivation& whole)
    : whole_(whole), derivations_(whole.analysis().layers->layers.size()), views_(derivations_.size()) {}

LayerView& Layered::view(size_t k) {
  const auto make = [&](Model& model) {
    return std::make_shared<LayerView>(model, whole_.analysis().layers->layers[k]);
  };
  if (views_[k] == nullptr) views_[k] = &dynamic_cast<LayerView&>(whole_.view(static_cast<int64_t>(k), make));
  return *views_[k];
}

Derivation& Layered::derivation(size_t k) {
  if (!derivations_[k]) derivations_[k] = std::make_unique<Derivation>(view(k));
  return *derivations_[k];
}

BlockConditionals Layered::conditionals(size_t k, const Natural& natural) {
  return make_conditionals(view(k).hidden_layer(), derivation(k).analysis().hidden, natural);
}

Layered::MeanField Layered::mean_field(const Tensor& v, int64_t sweeps) {
  constexpr int64_t default_sweeps = 10;
  const auto& model = whole_.model();
  require_layer(model, model.visible_layer(), v, "v");
  MeanField q{{}, std::vector<Natural>(size())};
  for (const auto& block : model.hidden_layer())
    q.means.push_back(neutral_state(block.units, v.options()).expand({v.size(0), -1}));
  for (int64_t round = 0; round < (sweeps > 0 ? sweeps : default_sweeps); ++round) {
    for (size_t k = 0; k < size(); ++k) {
      q.natural[k] = derivation(k).hidden_natural(view(k).given(v, q.means));
      view(k).put_own(q.means, Conditionals(view(k).hidden_layer(), conditionals(k, q.natural[k])).mean());
    }
  }
  return q;
}

Layered::Blocks Layered::sample(const MeanField& q, Generator& generator) {
  auto h = q.means;
  for (size_t k = 0; k < size(); ++k)
    view(k).put_own(h, Conditionals(view(k).hidden_layer(), conditionals(k, q.natural[k])).sample(generator));
  return h;
}

void Layered::sweep(const Tensor& v, Blocks& h, Generator& generator, const Tensor& beta) {
  for (size_t k = 0; k < size() && !view(k).hidden_layer().empty(); ++k)
    view(k).put_own(h, derivation(k).hidden_given(view(k).given(v, h), beta).sample(generator));
}

/// Two chains that share their random numbers have forgotten where they began once they meet. If all of 32
/// pairs meet in n sweeps, about one in a thousand is still apart after 2n.
int64_t Layered::sweeps_to_forget(const Tensor& v, Generator& generator) {
  constexpr int64_t pairs = 32, most_sweeps = 512;
  const auto rows = v.index_select(0, torch::arange(pairs, v.options().dtype(torch::kLong)) % v.size(0));
  auto seeds =
      make_generator(torch::randint(1 << 30, {}, generator, v.options().dtype(torch::kLong)).item<int64_t>());
  std::array chains{sample(mean_field(rows, 1), generator), Blocks()};
  for (const auto& block : whole_.model().hidden_layer())
    chains[1].push_back(random_states(block.units, pairs, v.options(), seeds));
  auto met = torch::zeros({pairs}, v.options().dtype(torch::kBool));
  for (int64_t count = 1; count <= most_sweeps; ++count) {
    auto copy = seeds.clone();
    for (auto [h, source] : {std::pair(chains.data(), &seeds), {&chains[1], &copy}}) {
      auto local = generator_on(v.device(), *source);
      sweep(rows, *h, local);
    }
    met |= join_blocks(chains[0]).isclose(join_blocks(chains[1]), 1e-2, 1e-2).all(1);
    if (met.all().item<bool>()) return 2 * count + 2;
  }
  warn(
      fmt::format("Gibbs chains over the hidden units of {} still depend on their start after {} sweeps, so "
                  "their draws may be biased; set the option 'sweeps' higher",
                  title_of(whole_.model()), most_sweeps));
  return most_sweeps;
}

Layered::Blocks Layered::draw(const Tensor& v, int64_t sweeps, Generator& generator) {
  const torch::NoGradGuard no_gradients;
  if (has_hmc()) return draw_with_hmc(v, sweeps, generator);
  auto h = sample(mean_field(v, 2), generator);
  for (auto left = sweeps > 0 ? sweeps : sweeps_to_forget(v, generator); left > 0; --left)
    sweep(v, h, generator);
  return h;
}

Tensor Layered::means(const Tensor& v) {
  if (!has_hmc()) return join_blocks(mean_field(v).means);
  constexpr int64_t draws = 32;
  auto seed = make_generator(0), generator = generator_on(v.device(), seed);
  const auto& layer = whole_.model().hidden_layer();
  const auto h = for_averaging(layer, join_blocks(draw(v.detach().repeat({draws, 1}), 0, generator)));
  return from_average(layer, h.unflatten(0, {draws, -1}).mean(0), v.new_full({v.size(0), width(layer)}, NAN));
}

Tensor Layered::free_energy_bound(const Tensor& v, Generator& generator) {
  constexpr int64_t sweeps = 30, draws = 16;
  auto [h, natural] = mean_field(v, sweeps);
  auto total = torch::zeros({v.size(0)}, v.options().dtype(torch::kDouble));
  for (int64_t draw = 0; draw < draws; ++draw) {
    for (size_t k = 1; k < size(); ++k) {
      const auto& layer = view(k).hidden_layer();
      const auto q = conditionals(k, natural[k]);
      const auto own = Conditionals(layer, q).sample(generator);
      total += marginalise(inner_product(layer, derivation(k).analysis().hidden, natural[k], own), q);
      view(k).put_own(h, own);
    }
    total += derivation(0).free_energy(view(0).given(v, h));
  }
  return total / draws;
}

Model& summable(Model& model) {
  const Inspecting inspecting;
  Derivation derivation(model);
  if (model.context_width() > 0) return model;
  return derivation.analysis().layers ? Layered(derivation).derivation(0).model() : model;
}

}  // namespace harmonium::detail
