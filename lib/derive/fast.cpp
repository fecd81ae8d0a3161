#include "derive/fast.hpp"

#include "derive/moves.hpp"
#include "model/layer.hpp"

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

}  // namespace

Evaluator FastPath::at(const Tensor& v) {
  Evaluator evaluate(constants_, v.size(0));
  evaluate.set(plan_.v, v);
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
  for (size_t i = 0; i < blocks.size(); ++i) evaluate.set(plan_.h[i], blocks[i]);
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
    const auto products = conditionals[block]->covariance(i, j) * evaluate({1, gram.node, gram.width});
    variance = variance.add(products.sum(1), gram.scale);
  }
  const auto& gradient = plan_.score.path.value().gradient;
  const auto unscaled = evaluate.rows({1, gradient.node, gradient.width});
  return {torch::linalg_vecdot(unscaled, unscaled) * (0.5 * gradient.scale * gradient.scale), variance,
          evaluate.rows(terms.curvature).squeeze(1)};
}

Pairwise FastPath::pairwise(const Tensor& v) {
  auto evaluate = at(v);
  const auto& flips = plan_.flips.path.value();
  return {evaluate.rows(flips.gradient), evaluate(flips.quadratic).expand({v.size(1), v.size(1)})};
}

Tensor FastPath::flip_differences(const Tensor& v, const Units& units, const Tensor& columns) {
  auto evaluate = at(v);
  const auto& flips = plan_.flips.path.value();
  const Moves moves(v, units, columns);
  auto differences = moves.linear(evaluate(flips.gradient));
  if (!flips.quadratic.is_zero()) {
    differences = differences.add(moves.quadratic(evaluate(flips.quadratic.node)), flips.quadratic.scale);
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
