#include "structure/program/pooled_squares.hpp"

#include "structure/program/calculus.hpp"
#include "structure/program/subprogram.hpp"
#include "structure/rules/pooled_gram.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

std::optional<PooledSquares> as_pooled_squares(Routes& routes, const Node& eta, const Expr& gram) {
  auto& program = routes.program;
  const auto& input = routes.input;
  const auto* pooling = eta.as<Linear>();
  const bool all_columns_count = routes.of(input).front().factor.node == nullptr;
  if (pooling == nullptr || pooling->effort(eta).products == 0 || !all_columns_count || gram.is_constant())
    return std::nullopt;
  const auto is_one_route = [](const std::vector<Routes::Route>& found) {
    return found.size() == 1 && found.front().picks.empty();
  };
  const auto squares = routes.of(eta.operands[0]);
  if (!is_one_route(squares)) return std::nullopt;
  const auto& slope = squares.front().factor;
  const auto gains = routes.of(slope);
  if (!is_one_route(gains) || gains.front().core != squares.front().core ||
      !gains.front().factor.is_constant() || beyond_degree(slope, input, 1) != nullptr)
    return std::nullopt;
  const auto filters = routes.jacobian(squares.front().core, {}), pools = pooling->matrix(program, eta);
  const auto offsets = program.substitute(slope, input.node, number(0, input.width));
  if (!filters || !pools || !filters->is_constant() || !offsets.is_constant()) return std::nullopt;
  return PooledSquares{gram, *filters, *pools, gains.front().factor, offsets};
}

void evaluate_pooled_squares(Evaluator& evaluate, const std::vector<PooledSquares>& all, const Tensor& v) {
  for (const auto& [gram, filters, pools, gains, offsets] : all) {
    // Fans that need no chunks are kept, since autograd can differentiate their result again.
    const bool chunked = v.numel() * std::max(filters.width, pools.width) > numbers_in_a_chunk(v.device());
    const bool pays = chunked && pooled_gram_pays(v.size(0), v.size(1), filters.width, pools.width);
    if (!v.is_cpu() || !kernels_allowed() || (!pays && threshold(Threshold::always_pool_squares) == 0))
      continue;
    const auto C = evaluate(filters).expand({v.size(1), -1}), P = evaluate(pools).expand({filters.width, -1});
    const auto at_zero = offsets.is_zero() ? Tensor() : (C * evaluate(offsets)).mm(P);
    evaluate.set(gram, pooled_gram(v, C, P * evaluate(gains).t(), at_zero) / gram.scale);
  }
}

}  // namespace harmonium::detail
