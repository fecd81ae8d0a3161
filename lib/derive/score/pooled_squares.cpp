#include "derive/score/pooled_squares.hpp"

#include "derive/score/pooled_gram.hpp"
#include "ir/calculus.hpp"
#include "ir/ops/opaque.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

std::optional<PooledSquares> as_pooled_squares(ClosedFormJacobians& routes, const Node& eta,
                                               const Expr& gram) {
  auto& program = routes.program;
  const auto& input = routes.input;
  const auto* pooling = eta.as<Linear>();
  const bool all_columns_count = routes.of(input).front().factor.node == nullptr;
  if (pooling == nullptr || pooling->effort(eta).products == 0 || !all_columns_count || gram.is_constant())
    return std::nullopt;
  const auto is_one_route = [](const std::vector<ClosedFormJacobians::Route>& found) {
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

bool pays(const PooledSquares& squares, const Tensor& v) {
  const auto filters = squares.filters.width, pools = squares.pools.width;
  const bool chunked = v.numel() * std::max(filters, pools) > numbers_in_a_chunk(v.device());
  return has_own_kernels(v.device()) && (threshold(Threshold::always_pool_squares) != 0 ||
                                         (chunked && pooled_gram_pays(v.size(0), v.size(1), filters, pools)));
}

Replacements::value_type pooled_replacement(Program& program, const PooledSquares& squares, const Expr& v) {
  const auto& [gram, filters, pools, gains, offsets] = squares;
  const auto value = [shifted = !offsets.is_zero()](const std::vector<Tensor>& x) {
    const auto C = x[1].expand({x[0].size(1), -1}), P = x[2].expand({C.size(1), -1});
    return pooled_gram(x[0], C, P * x[3].t(), shifted ? (C * x[4]).mm(P) : Tensor());
  };
  return {gram.node,
          1 / gram.scale *
              opaque(program, {"pooled squares", value}, {v, filters, pools, gains, offsets}, gram.width)};
}

}  // namespace harmonium::detail
