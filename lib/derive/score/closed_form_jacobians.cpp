#include "derive/score/closed_form_jacobians.hpp"

#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

Index spelt_out(const Index& picks, int64_t width) { return picks.empty() ? index_range(0, width) : picks; }

}  // namespace

std::vector<ClosedFormJacobians::Route> ClosedFormJacobians::of(const Expr& x) {
  if (!varies(x)) return {};
  if (!routes_.contains(x.node)) routes_.emplace(x.node, find(*x.node));
  auto routes = routes_.at(x.node);
  for (auto& route : routes) route.factor = x.scale * route.factor;
  return routes;
}

std::vector<ClosedFormJacobians::Route> ClosedFormJacobians::find(const Node& node) {
  const Route itself{node.is_input() ? kept_ : number(1, node.width), &node};
  const auto* picks = picks_of(node);
  if (picks == nullptr && node.as<Pointwise>() == nullptr) return {itself};
  std::vector<Route> routes;
  for (size_t k = 0; k < node.operands.size(); ++k) {
    for (auto route : of(node.operands[k])) {
      route.factor = node.op->push_forward(program, node, k, route.factor);
      if (picks != nullptr) route.picks = composed(route.picks, *picks);
      const auto same = std::ranges::find_if(
          routes, [&](const Route& other) { return other.core == route.core && other.picks == route.picks; });
      if (same == routes.end()) {
        routes.push_back(route);
      } else {
        same->factor = program.add(same->factor, route.factor);
      }
    }
  }
  return std::ssize(routes) > threshold(Threshold::most_routes) ? std::vector{itself} : routes;
}

Expr ClosedFormJacobians::scale_rows(const Expr& matrix, const Expr& factors) {
  if (factors.node == nullptr) return factors.scale * matrix;
  return program.multiply(matrix, program.gather(program.transpose(factors), Index(matrix.width, 0)));
}

ClosedFormJacobians::Parts ClosedFormJacobians::find_parts(const Node& core) {
  const auto* map = core.as<Linear>();
  if (map == nullptr || map->picks() != nullptr) return std::nullopt;
  std::vector<Part> parts;
  for (const auto& [factor, inner, picks] : of(core.operands[0])) {
    if (inner != input.node) {
      const auto earlier = factor.is_constant() ? parts_of(inner, {}) : std::nullopt;
      if (!earlier) return std::nullopt;
      for (auto part : *earlier) {
        part.matrix =
            map->push_forward(program, core, 0, program.multiply(picked(part.matrix, picks), factor));
        part.cores.push_back(&core);
        parts.push_back(part);
      }
      continue;
    }
    const auto matrix = map->matrix(program, core);
    const auto sources = spelt_out(picks, input.width);
    const bool once = is_injective(sources);
    if (!matrix || (!once && !factor.is_constant())) return std::nullopt;
    const auto rows = program.transpose(once ? *matrix : scale_rows(*matrix, factor));
    parts.push_back({once ? program.scatter(factor, sources, input.width) : number(1, input.width),
                     program.transpose(program.scatter(rows, sources, input.width)),
                     {&core}});
  }
  std::erase_if(parts, [](const Part& part) { return part.left.is_zero() || part.matrix.is_zero(); });
  return std::ssize(parts) > threshold(Threshold::most_routes) ? std::nullopt : Parts(parts);
}

ClosedFormJacobians::Parts ClosedFormJacobians::parts_of(const Node* core, const Frozen& frozen) {
  if (!parts_.contains(core)) parts_.emplace(core, find_parts(*core));
  auto parts = parts_.at(core);
  if (parts && frozen)
    std::erase_if(*parts, [&](const Part& part) { return std::ranges::any_of(part.cores, frozen); });
  return parts;
}

std::optional<Expr> ClosedFormJacobians::jacobian(const Node* core, const Frozen& frozen) {
  const auto parts = parts_of(core, frozen);
  if (!parts) return std::nullopt;
  auto total = number(0, core->width);
  for (const auto& part : *parts) total = program.add(total, scale_rows(part.matrix, part.left));
  return total;
}

/// For a = L(f(v)) and b = M(g(v)), the gram is (L∘M)(f′g′), if no column of v is read twice.
std::optional<Expr> ClosedFormJacobians::through_squared_map(const Node& a, const Node& b) {
  const auto* map = a.as<Linear>();
  if (map == nullptr || b.as<Linear>() == nullptr) return std::nullopt;
  const auto first = of(a.operands[0]), second = of(b.operands[0]);
  if (first.size() != 1 || second.size() != 1 || first[0].core != input.node ||
      second[0].core != input.node || first[0].picks != second[0].picks || !is_injective(first[0].picks))
    return std::nullopt;
  const auto slopes = program.multiply(first[0].factor, second[0].factor);
  return slopes.is_zero() ? number(0, a.width) : map->apply_squared(program, a, b, slopes);
}

/// Without the routes' factors.
std::optional<Expr> ClosedFormJacobians::gram(const Route& a, const Route& b, const Frozen& frozen) {
  if (b.core == input.node && a.core != input.node) return gram(b, a, frozen);
  const auto width = a.factor.width;
  const auto sources = spelt_out(a.picks, width);
  if (b.core == input.node) {
    auto shared = spelt_out(b.picks, width);
    for (int64_t j = 0; j < width; ++j) shared[j] = shared[j] >= 0 && shared[j] == sources[j] ? 0 : -1;
    return program.gather(number(1, 1), shared);
  }
  auto total = number(0, width);
  const auto first = parts_of(a.core, frozen), second = parts_of(b.core, frozen);
  if (second && a.core == input.node) {
    for (const auto& [left, matrix, cores] : *second) {
      const auto entries = program.gather(program.transpose(picked(matrix, b.picks)), sources);
      total = program.add(total, program.multiply(program.gather(left, sources), program.diagonal(entries)));
    }
    return total;
  }
  if (first && second) {
    for (const auto& x : *first) {
      for (const auto& y : *second) {
        const auto entries = program.multiply(picked(x.matrix, a.picks), picked(y.matrix, b.picks));
        total = program.add(total, program.project(program.multiply(x.left, y.left), entries));
      }
    }
    return total;
  }
  const auto squared = a.picks == b.picks ? through_squared_map(*a.core, *b.core) : std::nullopt;
  return squared ? std::optional(picked(*squared, a.picks)) : std::nullopt;
}

std::optional<Expr> ClosedFormJacobians::gram(const Expr& a, const Expr& b, const Frozen& frozen) {
  auto total = number(0, a.width);
  for (const auto& left : of(a)) {
    for (const auto& right : of(b)) {
      if (frozen && (frozen(left.core) || frozen(right.core))) continue;
      const auto cores = gram(left, right, frozen);
      if (!cores) return std::nullopt;
      total = program.add(total, program.multiply(program.multiply(left.factor, right.factor), *cores));
    }
  }
  return total;
}

}  // namespace harmonium::detail
