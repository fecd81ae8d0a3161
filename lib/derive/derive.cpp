#include "harmonium/derive.hpp"

#include <torch/utils.h>

#include "derive/posterior/layered.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

template <typename Part>
Tensor joined(const std::vector<std::shared_ptr<const Conditional>>& blocks, const Part& part) {
  if (blocks.empty()) detail::fail("the model has no hidden units");
  std::vector<Tensor> parts;
  parts.reserve(blocks.size());
  for (const auto& block : blocks) parts.push_back(part(*block));
  return detail::join_blocks(parts);
}

/// The moves of the modelled blocks of one kind, with zeros in the other columns.
Tensor moves_of_kind(Model& model, const Tensor& v, bool (Units::*is_wanted)() const, double step) {
  auto wanted = model.modelled_layer();
  std::erase_if(wanted, [&](const Block& block) { return !(block.units.*is_wanted)(); });
  if (wanted.empty())
    detail::fail("the model has no {} to move",
                 is_wanted == &Units::counts ? "counts" : "bits, spins or one-hot units");
  const auto moves = detail::Derivation(model).block_differences(v, wanted, step);
  std::vector<Tensor> blocks;
  for (size_t next = 0; const auto& [name, units, offset] : model.visible_layer())
    blocks.push_back(next < wanted.size() && wanted[next].offset == offset
                         ? moves[next++]
                         : v.new_zeros({v.size(0), units.width()}));
  return detail::join_blocks(blocks);
}

}  // namespace

using detail::Derivation;

Conditionals::Conditionals(Layer layer, std::vector<std::shared_ptr<const Conditional>> blocks,
                           std::function<Tensor(Generator&)> joint_sample)
    : layer_(std::move(layer)), blocks_(std::move(blocks)), joint_sample_(std::move(joint_sample)) {}

const Conditional& Conditionals::operator[](const std::string& name) const {
  std::vector<std::string> names;
  for (size_t i = 0; i < layer_.size(); ++i) {
    if (layer_[i].name == name) return *blocks_[i];
    names.push_back(layer_[i].name);
  }
  detail::fail("there is no block '{}'; the layer has {}", name, names);
}

Tensor Conditionals::mean() const {
  return joined(blocks_, [](const Conditional& block) { return block.mean(); });
}

Tensor Conditionals::sample(Generator& generator) const {
  if (joint_sample_) return joint_sample_(generator);
  return joined(blocks_, [&](const Conditional& block) { return block.sample(generator); });
}

Conditionals hidden_given(Model& model, const Tensor& v) { return Derivation(model).hidden_given(v); }
Conditionals visible_given(Model& model, const Tensor& h) { return Derivation(model).visible_given(h); }
Tensor free_energy(Model& model, const Tensor& v) {
  return detail::with_base_measure(Derivation(model).free_energy(v), model.visible_layer(), v);
}
Tensor score(Model& model, const Tensor& v) { return Derivation(model).score(v); }
ScoreTerms score_terms(Model& model, const Tensor& v) { return Derivation(model).score_terms(v); }

Tensor metric_times(Model& model, const Tensor& v, const Tensor& x) {
  return detail::any_units(model.visible_layer(), detail::has_domain) ? Derivation(model).metric_times(v, x)
                                                                      : x;
}

MeanScoreTerms mean_score_terms(Model& model, const Batch& batch, const std::array<double, 3>& factors) {
  return Derivation(model).mean_score_terms(batch, factors);
}

std::pair<Tensor, Tensor> score_along(Model& model, const Tensor& v, const Tensor& directions) {
  const bool differentiable = torch::GradMode::is_enabled();
  const detail::Differentiating enabled;
  const auto x = detail::variable(v.detach());
  Derivation derivation(model);
  derivation.require_smooth(x);
  const auto slope = derivation.score(x);
  return {differentiable ? slope : slope.detach(),
          detail::pulled_back(slope, x, detail::ordinary(directions), differentiable)};
}

void require_smooth(Model& model) {
  const detail::Inspecting inspecting;
  Derivation derivation(model);
  derivation.require_smooth(derivation.analysis().v);
}

Tensor flip_differences(Model& model, const Tensor& v, const Tensor& units) {
  if (units.defined() || detail::uniform_discrete_units(model.visible_layer()))
    return Derivation(model).flip_differences(v, units);
  return moves_of_kind(model, v, &Units::discrete, 1);
}

Tensor modelled_flip_differences(Model& model, const Tensor& v) {
  return moves_of_kind(model, v, &Units::discrete, 1);
}

Tensor count_differences(Model& model, const Tensor& v, int64_t step) {
  if (std::abs(step) != 1) detail::fail("a count steps by 1 or −1, not by {}", step);
  auto blocks = detail::split_blocks(model.visible_layer(),
                                     moves_of_kind(model, v, &Units::counts, static_cast<double>(step)));
  for (size_t i = 0; const auto& [name, units, offset] : model.modelled_layer()) {
    if (units.counts())
      blocks[i] = detail::with_step_of_measure(blocks[i], units, v.narrow(1, offset, units.width()),
                                               static_cast<double>(step));
    ++i;
  }
  return detail::join_blocks(blocks);
}

std::string explain_tapes(Model& model) {
  const auto routes = explain(model).routes;
  const detail::Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto v = detail::sample_states(model, detail::typical_rows).v;
  if (routes.at("free_energy").path == "fast") derivation.free_energy(v);
  if (routes.at("score_terms").path == "fast") derivation.mean_score_terms({v}, {1, 1, -1});
  const auto tapes = derivation.tapes();
  return tapes.empty() ? "There is no tape: " + routes.at("free_energy").reason + ".\n" : tapes;
}

Explanation explain(Model& model) {
  using detail::Quantity;
  const detail::Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto& analysis = derivation.analysis();
  Explanation result;
  result.assumed_smooth = model.is_assumed_smooth();
  const auto add_hidden = [&](Derivation& part) {
    // Refuses a conditional that cannot be normalised.
    detail::naming_model(model, [&] { part.hidden_given(part.analysis().v); });
    for (size_t i = 0; const auto& fit : part.analysis().hidden)
      result.hidden_families[part.model().hidden_layer()[i++].name] = fit.family->name();
  };
  if (analysis.layers) {
    detail::Layered layered(derivation);
    for (size_t k = 0; k < layered.size(); ++k) add_hidden(layered.derivation(k));
    result.order = analysis.layers->describe(model.hidden_layer());
    for (const auto block : analysis.layers->by_hmc)
      result.hidden_families[model.hidden_layer()[block].name] = "sampled by HMC";
    result.exact = false;
  } else {
    add_hidden(derivation);
    if (analysis.eliminates())
      result.order = analysis.order ? analysis.order->describe() : analysis.tree->describe();
  }
  const auto& visible = model.visible_layer();
  for (size_t i = 0; i < analysis.visible.size(); ++i)
    result.visible_families[visible[i].name] = analysis.visible[i].family->name();

  const auto route = [&](Quantity quantity, const std::string& refusal) -> Explanation::Route {
    if (!refusal.empty()) return {"refused", refusal};
    if (analysis.layers && quantity != Quantity::visible_given) return {"refused", derivation.inexactness()};
    auto& source = quantity == Quantity::score_terms ? derivation.on_real_line() : derivation;
    const bool mixed = quantity == Quantity::flip_differences && !detail::uniform_discrete_units(visible);
    const auto obstacle =
        mixed ? source.block_differences_obstacle(detail::typical_rows, model.modelled_layer())
              : source.obstacle(quantity, detail::typical_rows);
    if (mixed && obstacle.empty())
      return {"fast", "", detail::cost_of_moves(*source.analysis().plan, model.modelled_layer())};
    const auto& costs = source.analysis().costs(quantity);
    return {obstacle.empty() ? "fast" : "general", obstacle,
            (obstacle.empty() && costs.fast ? *costs.fast : costs.general).words};
  };
  const bool all_discrete = analysis.scored.empty();
  const std::string no_score = all_discrete ? "the visible units are discrete" : derivation.score_fault();
  std::string no_terms = no_score;
  try {
    if (!all_discrete) derivation.require_smooth(analysis.v);
  } catch (const Error& error) {
    no_terms = error.what();
  }
  result.routes = {
      {"free_energy", route(Quantity::free_energy, "")},
      {"visible_given", route(Quantity::visible_given, analysis.visible_obstacle)},
      {"score", route(Quantity::score, no_score)},
      {"score_terms", route(Quantity::score_terms, no_terms)},
      {"flip_differences", route(Quantity::flip_differences,
                                 std::ranges::any_of(model.modelled_layer(), detail::has_steps, &Block::units)
                                     ? ""
                                     : "the visible units are continuous")}};
  return result;
}

}  // namespace harmonium
