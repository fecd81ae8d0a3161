#include "derive/score/summed_gram.hpp"

namespace harmonium::detail {
namespace {

/// inner·diag(slopes)·outer
struct Layered {
  Expr inner;
  Expr slopes;
  Expr outer;
};

std::optional<std::vector<Layered>> layers_of(ClosedFormJacobians& routes, const Expr& x) {
  auto& program = routes.program;
  const auto constant_jacobian = [&](const ClosedFormJacobians::Route& route) -> std::optional<Expr> {
    const auto whole =
        route.core->is_input() ? program.identity(route.core->width) : routes.jacobian(route.core, {});
    return whole && whole->is_constant() ? std::optional(routes.picked(*whole, route.picks)) : std::nullopt;
  };
  std::vector<Layered> layers;
  for (const auto& route : routes.of(x)) {
    if (const auto inner = constant_jacobian(route)) {
      layers.push_back({*inner, route.factor, program.identity(x.width)});
      continue;
    }
    const auto* core = route.core;
    if (!route.factor.is_constant() || core->op->role(*core) != OpRole::product ||
        core->width != core->operands[1]->width)
      return std::nullopt;
    const auto outer = program.multiply(routes.picked(core->operands[1], route.picks), route.factor);
    for (const auto& earlier : routes.of(core->operands[0])) {
      const auto inner = constant_jacobian(earlier);
      if (!inner) return std::nullopt;
      layers.push_back({*inner, earlier.factor, outer});
    }
  }
  const auto is_whole = [&](const Layered& layer) {
    return layer.inner.height() == routes.input.width && layer.outer.height() == layer.slopes.width;
  };
  return std::ranges::all_of(layers, is_whole) ? std::optional(layers) : std::nullopt;
}

}  // namespace

std::optional<Expr> summed_gram(ClosedFormJacobians& routes, const Expr& weight, const Expr& a,
                                const Expr& b) {
  constexpr int64_t widest = 1 << 11;  // Of the square matrices that it makes.
  if (!weight.is_constant() || std::max(a.width, routes.input.width) > widest ||
      std::min(a.width, routes.input.width) == 1)
    return std::nullopt;
  const auto first = layers_of(routes, a), second = layers_of(routes, b);
  if (!first || !second) return std::nullopt;
  auto& program = routes.program;
  const auto times = [&](const Expr& x, const Expr& y) {
    return y.node != nullptr && is_identity(*y.node) ? y.scale * x : program.project(x, y);
  };
  Expr total;
  for (size_t i = 0; i < first->size(); ++i) {
    for (size_t k = a == b ? i : 0; k < second->size(); ++k) {
      const auto &x = (*first)[i], &y = (*second)[k];
      if (std::max(x.slopes.width, y.slopes.width) > widest) return std::nullopt;
      const auto form =
          program.multiply(times(program.transpose(x.inner), y.inner),
                           times(program.multiply(x.outer, weight), program.transpose(y.outer)));
      if (form.is_zero()) continue;
      total = program.add(total, (a == b && k > i ? 2 : 1) * program.sum(program.multiply(
                                                                 program.project(x.slopes, form), y.slopes)));
    }
  }
  return total;
}

}  // namespace harmonium::detail
