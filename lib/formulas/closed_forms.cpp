#include "formulas/closed_forms.hpp"

#include <torch/utils.h>

#include "derive/derivation.hpp"
#include "families/registry.hpp"
#include "formulas/translation.hpp"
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
  if (!analysis.visible.empty()) return translate(plan.visible_posterior().required().means());
  if (!analysis.structure.visible.quadratic || !all_units(layer, is_real))
    throw Obstacle(analysis.visible_obstacle + ", and the energy is not a quadratic in real units");
  const auto [field, precision] = field_and_precision(*plan.program, plan.energy, plan.v);
  const auto mean = field.expr.is_zero()
                        ? field
                        : solved(precision.labelled({"Λ"}, "precision"), field.labelled({"η"}, "field"));
  return {translate(mean.labelled({"v̂"}, "mean"))};
}

/// log μ(x), or 0.
Formula base_measure_form(const Units& units, Formula x) {
  if (!has_base_measure(units)) return x->algebra->number(0);
  const auto n = count_limit(units);
  if (!n)
    throw Obstacle(fmt::format("the base measure of '{}' is not one whose formula is known", units.support));
  const auto log_gamma = [](Formula y) { return function_of("log Γ", {y}, "torch.lgamma($0)"); };
  return std::isfinite(*n) ? std::lgamma(*n + 1) - log_gamma(1 + x) - log_gamma(*n + 1 - x)
                           : -log_gamma(1 + x);
}

Formulas term_forms(const Plan& plan, Translation& translate) {
  const auto& terms = plan.score_terms().required();
  return translate({terms.error, terms.variance, terms.curvature});
}

/// As `Derivation::score_terms` finds them for positive units.
Formulas terms_in_charts(const Model& model, const Derivation& real, Algebra& algebra, Formula v,
                         const Model& owner) {
  const auto& analysis = real.analysis();
  if (!analysis.plan) throw Obstacle(analysis.obstacle);
  const auto record = real.energy().record(analysis.v, analysis.h);
  Translation translate(algebra, *analysis.plan->program, record, named_state(owner));
  auto x = algebra.number(0);
  double positive = 0;
  for (const auto& [name, units, offset] : model.visible_layer()) {
    const auto columns = index_range(offset, units.width());
    const bool logged = is_positive(units) && offset < width(model.modelled_layer());
    x = x + scattered(logged ? function_of("log", {gathered(v, columns)}) : gathered(v, columns), columns,
                      v->extent.width);
    positive += logged ? static_cast<double>(units.width()) : 0;
  }
  translate.set(analysis.plan->v, x);
  const auto terms = term_forms(*analysis.plan, translate);
  return {terms[0], terms[1], 0.5 * positive + terms[2]};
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
  Translation given_v(*algebra, *analysis.plan->program, record, named_state(owner)), given_h = given_v;
  const auto v = algebra->make(
      {.op = Symbolic::Op::leaf, .extent = {true, 1, analysis.v.size(1)}, .label = {"v"}, .python = "v"});
  given_v.set(analysis.plan->v, v);

  free_energy = attempted([&]() -> Formulas {
    if (analysis.layers) throw Obstacle(derivation.inexactness());
    const auto& posterior = analysis.plan->posterior().required();
    encoder.values = given_v(posterior.means());
    auto value = given_v(posterior.free_energy);
    for (const auto& [name, units, offset] : model.visible_layer())
      value = value - total(base_measure_form(units, gathered(v, index_range(offset, units.width()))));
    return {value};
  });
  encoder.reason = free_energy.reason;
  decoder =
      attempted([&] { return decoder_forms(analysis, width(model.modelled_layer()), *algebra, given_h); });
  if (model.hidden_layer().empty()) encoder = decoder = {{}, "the model has no hidden units", false};
  if (routes.at("score_terms").path == "refused") {
    terms = {{}, routes.at("score_terms").reason, analysis.layers != nullptr};
    return;
  }
  terms = attempted([&]() -> Formulas {
    if (free_energy.values.empty()) throw Obstacle(free_energy.reason);
    for (const auto& [name, units, offset] : model.modelled_layer()) {
      if (has_domain(units) && !is_angle(units))
        throw Obstacle(fmt::format("they are taken in the metric of the {} block '{}'", units.support, name));
    }
    if (auto& real = derivation.on_real_line(); &real != &derivation)
      return terms_in_charts(model, real, *algebra, v, owner);
    error_is_scaled_reconstruction =
        !decoder.values.empty() && analysis.structure.visible.quadratic && !analysis.eliminates() &&
        std::ranges::none_of(analysis.hidden, &Fit::by_differences) &&
        std::ranges::all_of(analysis.plan->hidden().required().natural, [](const auto& eta) {
          return std::all_of(eta.begin() + 1, eta.end(), std::mem_fn(&Expr::is_constant));
        });
    return term_forms(*analysis.plan, given_v);
  });
}

}  // namespace harmonium::detail
