#include "derive/derivation.hpp"

#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// Records the energy, after analysing it anew if the record shows a change.
Record refresh(Model& model) {
  auto& analysis = ModelCache::of(model)->analysis;
  const auto options = model.tensor_options();
  if (analysis && analysis->v.dtype() == options.dtype() && analysis->v.device() == options.device()) {
    auto record = Energy(model, analysis->random ? std::optional<uint64_t>(0) : std::nullopt)
                      .record(analysis->v, analysis->h);
    if (analysis->describes(model, record)) return record;
  }
  analysis = std::make_shared<Analysis>(model);
  auto record = Energy(model, 0).record(analysis->v, analysis->h);
  if (analysis->plan && !analysis->describes(model, record)) {
    analysis->plan.reset();
    analysis->obstacle = "the energy's operations change from call to call";
  }
  return record;
}

Natural tempered(Natural natural, const Tensor& beta) {
  for (auto& block : natural) {
    for (auto& eta : block) eta = beta.defined() ? eta * beta : eta;
  }
  return natural;
}

std::optional<uint64_t> fresh_seed(const Analysis& analysis) {
  if (!analysis.random) return std::nullopt;
  return torch::randint(std::numeric_limits<int32_t>::max(), {}, torch::kLong).item<int64_t>();
}

}  // namespace

Derivation::Derivation(Model& model) : Derivation(model, refresh(model)) {}

Derivation::Derivation(Model& model, const Record& record)
    : model_(model),
      analysis_(ModelCache::of(model)->analysis),
      general_(Energy(model, fresh_seed(*analysis_)), analysis_),
      fast_(analysis_->plan ? std::make_unique<FastPath>(model, *analysis_, record) : nullptr) {}

Conditionals Derivation::hidden_given(const Tensor& v, const Tensor& beta) {
  require_layer(model_, model_.visible_layer(), v, "v");
  auto* path = fast(&Plan::hidden, v);
  const auto natural = path != nullptr ? path->hidden_natural(v) : general_.hidden_natural(v);
  return {model_.hidden_layer(),
          make_conditionals(model_.hidden_layer(), analysis_->hidden, tempered(natural, beta))};
}

Natural Derivation::visible_natural(const Tensor& h) {
  require_layer(model_, model_.hidden_layer(), h, "h");
  if (analysis_->visible.empty()) fail("p(v|h) does not factorise: {}", analysis_->visible_obstacle);
  auto* path = fast(&Plan::visible, h);
  return path != nullptr ? path->visible_natural(h) : general_.visible_natural(h);
}

Conditionals Derivation::visible_given(const Tensor& h, const Tensor& beta) {
  const auto& layer = model_.visible_layer();
  return {layer, make_conditionals(layer, analysis_->visible, tempered(visible_natural(h), beta))};
}

Tensor Derivation::hidden_free_energy(const Tensor& h) {
  const auto& layer = model_.visible_layer();
  const auto natural = visible_natural(h);
  const auto given_h = [&](const auto& v) {
    return energy()(join_blocks(v), split_blocks(model_.hidden_layer(), h));
  };
  return marginalise(rest_of_energy(given_h, layer, analysis_->visible, natural, h),
                     make_conditionals(layer, analysis_->visible, natural));
}

std::optional<Pairwise> Derivation::pairwise(const Tensor& v) {
  auto* path = model_.hidden_layer().empty() ? fast(&Plan::flips, v) : nullptr;
  return path != nullptr ? std::optional(path->pairwise(v)) : std::nullopt;
}

Marginal Derivation::marginal(const Tensor& v) {
  require_layer(model_, model_.visible_layer(), v, "v");
  auto* path = fast(&Plan::hidden, v);
  return path != nullptr ? path->marginal(v) : general_.marginal(v);
}

Tensor Derivation::free_energy(const Tensor& v) {
  const auto [rest, natural] = marginal(v);
  return marginalise(rest, make_conditionals(model_.hidden_layer(), analysis_->hidden, natural));
}

void Derivation::require_continuous(const Tensor& v) const {
  require_layer(model_, model_.visible_layer(), v, "v");
  for (const auto& block : model_.visible_layer()) {
    if (block.units.discrete())
      fail("block '{}' is {}, so it has no score; use flip_differences", block.name, block.units.support);
  }
}

Tensor Derivation::score(const Tensor& v) {
  require_continuous(v);
  auto* path = fast(&Plan::score, v);
  return path != nullptr ? path->score(v) : general_.score(v);
}

ScoreTerms Derivation::score_terms(const Tensor& v) {
  require_continuous(v);
  require_smooth_density(model_, *analysis_);
  auto* path = fast(&Plan::score_terms, v);
  return path != nullptr ? path->score_terms(v) : general_.score_terms(v);
}

Tensor Derivation::flip_differences(const Tensor& v, const Tensor& units) {
  require_layer(model_, model_.visible_layer(), v, "v");
  const auto all = uniform_discrete_units(model_.visible_layer());
  if (!all)
    fail("flips need visible units that are all binary, all spins, or all one-hot with the same states");
  const auto integers = v.options().dtype(torch::kLong);
  Tensor columns;
  if (units.defined()) {
    if (units.dim() != 1 || units.numel() == 0 || units.scalar_type() != torch::kLong) {
      fail("the units to flip must be a non-empty list of int64 indices");
    }
    columns =
        (units.to(integers).unsqueeze(1) * all->states + torch::arange(all->states, integers)).flatten();
  }
  if (auto* path = fast(&Plan::flips, v)) return path->flip_differences(v, *all, columns);
  return general_.flip_differences(v, *all, columns.defined() ? columns : torch::arange(v.size(1), integers));
}

void require_smooth_density(const Model& model, const Analysis& analysis) {
  for (const auto& block : model.visible_layer()) {
    if (block.units.support == "real") continue;
    fail("block '{}' is {}, and exact score matching needs a density on the whole real line; use dsm or nce",
         block.name, block.units.support);
  }
  if (!analysis.rough_operation.empty()) {
    fail(
        "'{}' on a path from v makes the density not smooth, so exact score matching would converge to a "
        "wrong "
        "answer; use dsm or nce",
        analysis.rough_operation);
  }
}

}  // namespace harmonium::detail
