#include "derive/score/pooled_squares.hpp"

#include "derive/score/pooled_gram.hpp"
#include "ir/calculus.hpp"
#include "ir/ops/opaque.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// [pools, size]: for each pool, filters among which are all that it has. Undefined if that is not few, or if
/// P is learned, since its zeros then have gradients too.
Tensor members_of_small_pools(const Tensor& P, int64_t columns) {
  if (P.requires_grad()) return {};
  const auto present = P.t() != 0;
  const auto size = std::max<int64_t>(1, present.sum(1).max().item<int64_t>());
  if (size * threshold(Threshold::columns_for_each_pooled_filter) > columns) return {};
  return std::get<1>(present.to(torch::kByte).topk(size, 1));
}

/// Σₐ Σ_b tₐ t_b (C′C)ₐ_b over the pairs of filters in each pool, where t is P times the filters' `slopes`.
Tensor gram_of_small_pools(const Tensor& slopes, const Tensor& C, const Tensor& P, const Tensor& members) {
  const auto pairs = members.unsqueeze(2) * C.size(1) + members.unsqueeze(1);
  const auto t = slopes.t().contiguous().index_select(0, members.flatten()).unflatten(0, members.sizes()) *
                 P.t().gather(1, members).unsqueeze(2);  // [pools, size, rows]
  return (C.t().mm(C).take(pairs).bmm(t) * t).sum(1).t();
}

}  // namespace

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

bool pays(const PooledSquares& squares, const Tensor& v, Constants& constants) {
  const auto filters = squares.filters.width, pools = squares.pools.width;
  if (!has_own_kernels(v.device())) return false;
  if (threshold(Threshold::always_pool_squares) != 0) return true;
  if (v.numel() * std::max(filters, pools) <= numbers_in_a_chunk(v.device())) return false;
  return pooled_gram_pays(v.size(0), v.size(1), filters, pools) ||
         members_of_small_pools(Evaluator(constants, 1)(squares.pools).expand({filters, -1}), v.size(1))
             .defined();
}

Replacements::value_type pooled_replacement(Program& program, const PooledSquares& squares, const Expr& v,
                                            Constants& constants) {
  const auto& [gram, filters, pools, gains, offsets] = squares;
  const auto value = [shifted = !offsets.is_zero()](const std::vector<Tensor>& x) {
    const auto C = x[1].expand({x[0].size(1), -1}), P = x[2].expand({C.size(1), -1});
    if (const auto members = members_of_small_pools(P, C.size(0)); members.defined())
      return gram_of_small_pools(x[4].addcmul(x[0].mm(C), x[3]), C, P, members);
    return pooled_gram(x[0], C, P * x[3].t(), shifted ? (C * x[4]).mm(P) : Tensor());
  };
  const auto members =
      members_of_small_pools(Evaluator(constants, 1)(pools).expand({filters.width, -1}), v.width);
  const auto products = members.defined()
                            ? 3 * v.width * filters.width + members.numel() * (members.size(1) + 100)
                            : v.width * v.width * pools.width * (filters.width + 100) / 200;
  return {gram.node,
          1 / gram.scale *
              opaque(program,
                     {.name = "pooled squares", .value = value, .products = static_cast<double>(products)},
                     {v, filters, pools, gains, offsets}, gram.width)};
}

}  // namespace harmonium::detail
