#include "formulas/closed_forms.hpp"

#include <torch/utils.h>

#include "derive/derivation.hpp"
#include "formulas/family_forms.hpp"
#include "formulas/posterior_forms.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

ClosedForms::Quantity attempted(const std::function<Formulas()>& derive) {
  try {
    return {derive(), {}};
  } catch (const Obstacle& obstacle) {
    return {{}, obstacle.what()};
  }
}

Formula hidden_input(Algebra& algebra, const Layer& layer, size_t block) {
  const auto& [name, units, offset] = layer[block];
  const bool alone = layer.size() == 1;
  return algebra.make({.op = Symbolic::Op::leaf,
                       .extent = {true, 1, units.width()},
                       .label = {"h", false, alone ? "" : name},
                       .python = alone ? "h" : fmt::format("h[:, {}:{}]", offset, offset + units.width())});
}

Formulas decoder_forms(const Analysis& analysis, int64_t modelled_width, Algebra& algebra,
                       Translation& translate) {
  const auto& plan = *analysis.plan;
  const auto& layer = plan.visible_layer;
  for (size_t i = 0; i < plan.h.size(); ++i)
    translate.set(plan.h[i], hidden_input(algebra, plan.hidden_layer, i));
  if (width(plan.visible_layer) > modelled_width) throw Obstacle(analysis.visible_obstacle);
  Formulas means;
  for (size_t i = 0; i < analysis.visible.size(); ++i) {
    Formulas eta;
    for (const auto& value : closed_form(plan.visible()).natural[i]) eta.push_back(translate(value));
    means.push_back(named_mean(family_forms(*analysis.visible[i].family, layer[i].units, eta).moments.front(),
                               layer, i, "v̂", "mean"));
  }
  if (!means.empty()) return means;
  if (!analysis.reading.visible.quadratic ||
      !std::ranges::all_of(layer, [](const Block& block) { return block.units.support == "real"; }))
    throw Obstacle(analysis.visible_obstacle + ", and the energy is not a quadratic in real units");
  // E = ½v′Λv − η′v + c
  translate.set(plan.v, algebra.number(0, plan.v.width));
  const auto [slope, hessian] = slope_and_hessian(*plan.program, plan.energy, plan.v);
  const auto field = -translate(slope);
  const auto precision = named(spread(translate(hessian), plan.v.width, 1), {"Λ"}, "precision");
  return {named(is_zero(field) ? field : solved(precision, named(field, {"η"}, "field")), {"v̂"}, "mean")};
}

/// As `Derivation::score_terms` finds them for positive units.
Formulas terms_in_logarithms(const Model& model, const Derivation& real, Algebra& algebra, Formula v,
                             const Model& owner) {
  const auto& analysis = real.analysis();
  if (!analysis.plan) throw Obstacle(analysis.obstacle);
  const auto record = real.energy().record(analysis.v, analysis.h);
  Translation translate(algebra, record, named_state(owner));
  auto x = algebra.number(0);
  double positive = 0;
  for (const auto& [name, units, offset] : model.visible_layer()) {
    const auto columns = index_range(offset, units.width());
    const bool logged = units.support == "positive" && offset < width(model.modelled_layer());
    x = x + scattered(logged ? function_of("log", {gathered(v, columns)}) : gathered(v, columns), columns,
                      v->extent.width);
    positive += logged ? static_cast<double>(units.width()) : 0;
  }
  translate.set(analysis.plan->v, x);
  const auto [error, variance, curvature] = posterior_forms(analysis, translate).terms();
  return {error, variance, 0.5 * positive + curvature};
}

}  // namespace

ClosedForms::ClosedForms(Model& model, const Model& owner, bool guarded)
    : algebra(std::make_unique<Algebra>()) {
  const Inspecting inspecting;
  const torch::NoGradGuard no_gradients;
  const Evaluating evaluating(model);
  algebra->guarded = guarded;
  const auto routes = explain(model).routes;
  Derivation derivation(model);
  const auto& analysis = derivation.analysis();
  if (!analysis.plan) {
    free_energy.reason = encoder.reason = decoder.reason = terms.reason = analysis.obstacle;
    return;
  }
  const auto record = derivation.energy().record(analysis.v, analysis.h);
  Translation given_v(*algebra, record, named_state(owner)), given_h = given_v;
  const auto v = algebra->make(
      {.op = Symbolic::Op::leaf, .extent = {true, 1, analysis.v.size(1)}, .label = {"v"}, .python = "v"});
  given_v.set(analysis.plan->v, v);

  PosteriorForms posterior;
  free_energy = attempted([&]() -> Formulas {
    if (analysis.layers) throw Obstacle(derivation.inexactness());
    posterior = posterior_forms(analysis, given_v);
    auto value = posterior.free_energy;
    for (const auto& [name, units, offset] : model.visible_layer())
      value = value - total(base_measure_form(units, gathered(v, index_range(offset, units.width()))));
    return {value};
  });
  encoder = {posterior.means, free_energy.reason};
  decoder =
      attempted([&] { return decoder_forms(analysis, width(model.modelled_layer()), *algebra, given_h); });
  if (model.hidden_layer().empty()) encoder = decoder = {{}, "the model has no hidden units", false};
  if (routes.at("score_terms").path == "refused") {
    terms = {{}, routes.at("score_terms").reason, analysis.layers != nullptr};
    return;
  }
  terms = attempted([&]() -> Formulas {
    if (!posterior.terms) throw Obstacle(free_energy.reason);
    if (auto& real = derivation.on_real_line(); &real != &derivation)
      return terms_in_logarithms(model, real, *algebra, v, owner);
    const auto [error, variance, curvature] = posterior.terms();
    error_is_scaled_reconstruction =
        !decoder.values.empty() && analysis.reading.visible.quadratic && !analysis.order &&
        std::ranges::none_of(analysis.hidden, &Fit::by_differences) &&
        std::ranges::all_of(closed_form(analysis.plan->score()).moments,
                            [](const auto& moment) { return moment.statistic == 0; });
    return {error, variance, curvature};
  });
}

}  // namespace harmonium::detail
