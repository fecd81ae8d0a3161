#include "derive/flips/ridge.hpp"

#include "compile/schedule.hpp"
#include "derive/flips/interpolation.hpp"
#include "derive/flips/subprogram.hpp"

namespace harmonium::detail {
namespace {

/// Only its log-normaliser is ever asked for.
struct RidgeValues : Conditional {
  explicit RidgeValues(Tensor computed) : values(std::move(computed)) {}
  Tensor log_normaliser() const override { return values; }
  Tensor sample(Generator& /*generator*/) const override {
    throw std::logic_error("a ridge is no distribution");
  }
  Tensor expected_statistic(int64_t /*s*/) const override {
    throw std::logic_error("a ridge is no distribution");
  }
  Tensor covariance(int64_t /*i*/, int64_t /*j*/) const override {
    throw std::logic_error("a ridge is no distribution");
  }
  Tensor values;
};

/// A polynomial costs less term by term, and the series of a kink never ends.
bool suits_interpolation(const Nodes& nodes) {
  using enum kernels::Opcode;
  bool costly = false;
  for (const auto* node : nodes) {
    const auto instruction = node->op->instruction();
    if (node->op->flat() || (instruction && (instruction->code == choose || instruction->code == abs ||
                                             instruction->code == relu)))
      return false;
    costly = costly || is_costly(*node);
  }
  return costly;
}

}  // namespace

std::optional<Ridge> Ridge::find(const Expr& summand, const Expr& v, RankOneMoves& moves) {
  const auto is_bent = [&](const Node* node) { return beyond_degree(node, v, 1) != nullptr; };
  Nodes bent, inputs;
  for (const auto* node : nodes_under({summand}, is_bent)) {
    if (!node->has_rows()) continue;
    if (is_bent(node) && node->as<Pointwise>() == nullptr) return std::nullopt;
    (is_bent(node) ? bent : inputs).insert(node);
  }
  if (inputs.size() != 1 || moves.is_local(*inputs.begin()) || !suits_interpolation(bent))
    return std::nullopt;
  return Ridge{summand, *inputs.begin(), moves.slopes(*inputs.begin())};
}

Tensor Ridge::changes(Evaluator& evaluate, const Tensor& signs, double span) const {
  // Each degree evaluates f in float64, which costs as much as many units do in a pairwise reduction.
  const auto cost = threshold(Threshold::units_for_each_degree),
             highest = threshold(Threshold::highest_degree);
  const auto affordable = cost == 0 ? highest : std::min(highest, signs.size(1) / cost);
  constexpr int64_t lowest_degree = 6;
  if (affordable < lowest_degree) return {};
  const Subprogram function(evaluate.program(), {summand},
                            [&](const Node* node) { return node->has_rows() && node != input; });
  // The interpolation takes u first, and then f's parameters.
  const auto position = std::ranges::find(function.given(), input) - function.given().begin();
  std::vector<Tensor> given;
  for (const auto* node : function.given()) given.push_back(evaluate.value(node));
  std::swap(given.front(), given[position]);
  const auto values = [&](std::vector<Tensor> x) {
    std::swap(x.front(), x[position]);
    return std::make_shared<const RidgeValues>(function(x, x[position].size(0)).front());
  };
  return interpolated_flip_sums(values, given, 0,
                                {span * evaluate(slopes).expand({signs.size(1), -1}), signs, {}}, affordable);
}

}  // namespace harmonium::detail
