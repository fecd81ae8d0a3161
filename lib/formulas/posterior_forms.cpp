#include "formulas/posterior_forms.hpp"

#include "formulas/family_forms.hpp"
#include "formulas/joint_forms.hpp"
#include "structure/program/jacobian.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Formula half_square(const Analysis& analysis, Formula gradient) {
  return 0.5 * total(raised_to(named(gathered(gradient, analysis.scored), {"g"}, "slope"), 2));
}

/// `moment` takes a block or a state, and a statistic.
std::array<Formula, 3> theorem_terms(const Analysis& analysis, Translation& translate,
                                     const std::function<Formula(size_t, int64_t)>& moment,
                                     const std::function<Formula(const ScoreTermsPlan::Pair&)>& covariance) {
  const auto& plan = *analysis.plan;
  const auto& score = closed_form(plan.score());
  const auto& terms = closed_form(plan.score_terms());
  for (const auto& [block, s, input] : score.moments)
    translate.set(input, spread(moment(block, s), 1, input.width));
  auto variance = translate(number(0, 1));
  for (const auto& pair : terms.pairs) variance = variance + total(covariance(pair) * translate(pair.gram));
  return {half_square(analysis, translate(score.gradient)), variance, translate(terms.curvature)};
}

PosteriorForms independent_forms(const Analysis& analysis, Translation& translate) {
  const auto& plan = *analysis.plan;
  const auto& [rest, natural] = closed_form(plan.hidden());
  PosteriorForms forms{translate(rest), {}, {}};
  std::vector<FamilyForms> blocks;
  for (size_t i = 0; i < natural.size(); ++i) {
    Formulas eta;
    for (const auto& value : natural[i]) eta.push_back(translate(value));
    const auto& block = blocks.emplace_back(
        family_forms(*analysis.hidden[i].family, plan.hidden_layer[i].units, eta,
                     [&](Formula mean) { return named_mean(mean, plan.hidden_layer, i, "ĥ", "code"); }));
    forms.free_energy = forms.free_energy - total(block.log_normaliser);
    forms.means.push_back(block.moments.front());
  }
  forms.terms = [&analysis, &translate, blocks] {
    return theorem_terms(
        analysis, translate, [&](size_t block, int64_t s) { return blocks[block].moments[s]; },
        [&](const auto& pair) { return blocks[pair.block].covariance(pair.i, pair.j); });
  };
  return forms;
}

/// One block with E = A(v) − η(v)′h + ½h′Ph, in matrices. Nothing if P depends on v.
std::optional<PosteriorForms> linear_gaussian_forms(const Analysis& analysis, Translation& translate) {
  const auto& plan = *analysis.plan;
  auto& program = *plan.program;
  const auto& h = plan.h.front();
  const auto [slope, hessian] = slope_and_hessian(program, plan.energy, h);
  if (!hessian.is_constant()) return std::nullopt;
  const auto at_zero = [&](const Expr& x) { return program.substitute(x, h.node, number(0, h.width)); };
  const auto rest = at_zero(plan.energy), field = -1 * at_zero(slope);
  const auto precision = named(translate(hessian), {"P"}, "precision"),
             eta = named(translate(field), {"η"}, "field");
  const auto mean = named_mean(solved(precision, eta), plan.hidden_layer, 0, "ĥ", "code");
  const auto log_determinant = whole_of("log det", {precision}, "torch.logdet($0)[None]", 1, 1);
  const auto terms = [=, &analysis, &plan, &program, &translate] {
    const auto moment = program.input(field.width);
    translate.set(moment, mean);
    Adjoints adjoints;
    seed(program, adjoints, rest, number(1, 1));
    seed(program, adjoints, field, -1 * moment);
    const auto gradient = differentiate(program, adjoints, plan.v);
    Jacobians jacobians(program, plan.v,
                        std::ssize(analysis.scored) < plan.v.width ? analysis.scored : Index());
    const auto moves = spread(translate(jacobians.along({index_range(0, plan.v.width), plan.v.width}, field)),
                              plan.v.width, 1);
    const auto covariance =
        whole_of("inverse", {precision}, "torch.linalg.inv($0)", field.width, field.width);
    return std::array{half_square(analysis, translate(gradient)),
                      folded(total(moves * matmul(moves, covariance))),
                      translate(jacobians.laplacian(adjoints))};
  };
  return PosteriorForms{translate(rest) - 0.5 * total(eta * mean) + 0.5 * log_determinant -
                            0.5 * static_cast<double>(h.width) * eta->algebra->log_two_pi(),
                        {mean},
                        terms};
}

}  // namespace

Formula named_mean(Formula mean, const Layer& layer, size_t block, const std::string& symbol,
                   const std::string& variable) {
  if (layer.size() == 1) return named(mean, {symbol}, variable);
  return named(mean, {symbol, false, layer[block].name}, fmt::format("{}_{}", variable, block + 1));
}

std::pair<Expr, Expr> slope_and_hessian(Program& program, const Expr& scalar, const Expr& input) {
  Adjoints adjoints;
  seed(program, adjoints, scalar, number(1, 1));
  const auto slope = differentiate(program, adjoints, input);
  return {slope, Jacobians(program, input).along({index_range(0, input.width), input.width}, slope)};
}

Formula solved(Formula matrix, Formula b) {
  if (is_zero(b)) return b;
  if (b->extent.width == 1) return b / matrix;
  return whole_of("⁻¹", {matrix, b}, "_solve($0, $1)", 1, b->extent.width);
}

PosteriorForms posterior_forms(const Analysis& analysis, Translation& translate) {
  const auto& plan = *analysis.plan;
  if (!analysis.order) return independent_forms(analysis, translate);
  if (analysis.order->roles == std::vector{Elimination::Role::gaussian}) {
    if (auto forms = linear_gaussian_forms(analysis, translate)) return *forms;
  }
  const auto joint = std::make_shared<JointForms>(analysis, translate);
  return {translate(closed_form(plan.hidden()).rest) - joint->log_mass(), joint->means(),
          [&analysis, &plan, &translate, joint] {
            const auto& slots = closed_form(plan.score_terms()).slots;
            return theorem_terms(
                analysis, translate,
                [&](size_t state, int64_t i) {
                  return joint->moment(static_cast<int64_t>(state), plan.statistics[i]);
                },
                [&](const auto& pair) { return joint->covariance(slots[pair.i], slots[pair.j]); });
          }};
}

}  // namespace harmonium::detail
