#include "derive/fast.hpp"

#include "derive/moves.hpp"
#include "derive/quadratic.hpp"
#include "model/layer.hpp"
#include "util/arithmetic.hpp"

namespace harmonium::detail {
namespace {

Natural natural_of(Evaluator& evaluate, const Separation& separation) {
  Natural natural;
  for (const auto& block : separation.natural) {
    auto& values = natural.emplace_back();
    for (const auto& eta : block) values.push_back(values.empty() ? evaluate.rows(eta) : evaluate(eta));
  }
  return natural;
}

void set_layer(Evaluator& evaluate, const Expr& input, const Units& units, const Tensor& values) {
  evaluate.set(input, values);
  if (units.discrete()) evaluate.expect_states(input, low_state(units));
}

}  // namespace

Evaluator FastPath::at(const Tensor& v) {
  Evaluator evaluate(constants_, v.size(0));
  set_layer(evaluate, plan_.v, model_.visible_layer().front().units, v);
  return evaluate;
}

BlockConditionals FastPath::hidden_conditionals(Evaluator& evaluate) {
  return make_conditionals(model_.hidden_layer(), analysis_.hidden,
                           natural_of(evaluate, plan_.hidden.path.value()));
}

void FastPath::set_moments(Evaluator& evaluate, const BlockConditionals& conditionals) const {
  for (const auto& moment : plan_.score.path.value().moments) {
    evaluate.set(moment.input, conditionals[moment.block]->expected_statistic(moment.statistic));
  }
}

Natural FastPath::hidden_natural(const Tensor& v) {
  auto evaluate = at(v);
  return natural_of(evaluate, plan_.hidden.path.value());
}

Natural FastPath::visible_natural(const Tensor& h) {
  Evaluator evaluate(constants_, h.size(0));
  const auto blocks = split_blocks(model_.hidden_layer(), h);
  for (size_t i = 0; i < blocks.size(); ++i)
    set_layer(evaluate, plan_.h[i], model_.hidden_layer()[i].units, blocks[i]);
  return natural_of(evaluate, plan_.visible.path.value());
}

Marginal FastPath::marginal(const Tensor& v) {
  auto evaluate = at(v);
  const auto& hidden = plan_.hidden.path.value();
  return {evaluate.rows(hidden.rest).squeeze(1), natural_of(evaluate, hidden)};
}

Tensor FastPath::score(const Tensor& v) {
  auto evaluate = at(v);
  set_moments(evaluate, hidden_conditionals(evaluate));
  return evaluate.rows(-1 * plan_.score.path.value().gradient);
}

ScoreTerms FastPath::score_terms(const Tensor& v) {
  auto evaluate = at(v);
  const auto conditionals = hidden_conditionals(evaluate);
  set_moments(evaluate, conditionals);
  const auto& terms = plan_.score_terms.path.value();
  auto variance = torch::zeros({v.size(0)}, v.options());
  for (const auto& [block, i, j, gram] : terms.pairs) {
    auto covariance = conditionals[block]->covariance(i, j);
    if (covariance.dim() != 2 || covariance.size(1) != gram.width)
      covariance = covariance.expand({v.size(0), gram.width});
    variance = variance.add(evaluate.row_sums(gram.node, covariance), gram.scale);
  }
  const auto& gradient = plan_.score.path.value().gradient;
  const auto unscaled = evaluate.rows({1, gradient.node, gradient.width});
  return {squared(unscaled, 0.5 * gradient.scale * gradient.scale).sum(1), variance,
          evaluate.rows(terms.curvature).squeeze(1)};
}

Pairwise FastPath::pairwise(const Tensor& v) {
  auto evaluate = at(v);
  const auto& flips = plan_.flips.path.value();
  const auto matrix = evaluate(flips.quadratic).expand({v.size(1), v.size(1)});
  const auto couplings = matrix + matrix.t();
  return {torch::addmm(evaluate(flips.field), v, couplings), couplings};
}

Tensor FastPath::flip_differences(const Tensor& v, const Units& units, const Tensor& columns) {
  auto evaluate = at(v);
  const auto& flips = plan_.flips.path.value();
  const Moves moves(v, units, columns);
  Tensor differences;
  if (flips.quadratic.is_zero()) {
    differences = moves.linear(evaluate(flips.field));
  } else {
    const auto [slope, blocks] = expand_quadratic(v, units, evaluate(flips.quadratic.node));
    differences = moves.linear(evaluate(flips.field).add(slope, flips.quadratic.scale))
                      .add(moves.quadratic(blocks), flips.quadratic.scale);
  }
  const auto natural = natural_of(evaluate, plan_.hidden.path.value());
  for (size_t i = 0; i < natural.size(); ++i) {
    std::vector<Tensor> slopes;
    for (const auto& slope : flips.slopes[i]) slopes.push_back(slope.is_zero() ? Tensor() : evaluate(slope));
    differences =
        differences - moves.log_normaliser(model_.hidden_layer()[i], analysis_.hidden[i], natural[i], slopes);
  }
  return differences;
}

}  // namespace harmonium::detail
