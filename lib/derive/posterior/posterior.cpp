#include "derive/posterior/posterior.hpp"

#include <fmt/format.h>

#include "derive/posterior/joint.hpp"
#include "derive/score/jacobian.hpp"
#include "ir/ops/arithmetic.hpp"

namespace harmonium::detail {
namespace {

/// A block's natural parameters, with one part for each state of one-hot units.
std::vector<Expr> parts_of(Program& program, const std::vector<Expr>& natural, const Units& units) {
  constexpr int64_t most_states = 64;
  if (units.states > most_states)
    throw Obstacle(
        fmt::format("the variance has a term for each pair of the {} states of a hidden unit", units.states));
  std::vector<Expr> parts;
  for (const auto& eta : natural) {
    for (int64_t state = 0; state < units.states; ++state)
      parts.push_back(program.gather(eta, index_range(state, units.count(), units.states)));
  }
  return parts;
}

}  // namespace

Var labelled_mean(const Var& mean, const Layer& layer, size_t block, const std::string& symbol,
                  const std::string& variable) {
  if (layer.size() == 1) return mean.labelled({symbol}, variable);
  return mean.labelled({symbol, false, layer[block].name}, fmt::format("{}_{}", variable, block + 1));
}

Var weighted_grams(Program& program, Jacobians& jacobians, const std::vector<Expr>& parts,
                   const std::function<Var(int64_t i, int64_t j)>& weight) {
  Var total{&program, {}};
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    for (int64_t j = i; j < std::ssize(parts); ++j) {
      const auto gram = (i == j ? 1 : 2) * jacobians.gram(parts[i], parts[j]);
      if (!gram.is_zero()) total = total + total.with(inner_product_of(program, weight(i, j), gram));
    }
  }
  return total;
}

Posterior independent_posterior(Program& program, const Separation& separation, const Layer& layer,
                                const std::vector<WantedBlock>& targets, const std::string& symbol,
                                const std::string& variable) {
  Posterior posterior{separation.rest, separation.rest, {}, {}, {}};
  std::vector<FamilyForms> blocks;
  std::vector<Expr> means;
  for (size_t b = 0; const auto& natural : separation.natural) {
    const auto& forms =
        blocks.emplace_back(family_forms(program, targets[b].family, layer[b], natural, [&](const Var& mean) {
          return labelled_mean(mean, layer, b, symbol, variable);
        }));
    posterior.free_energy = program.add(posterior.free_energy, -forms.log_normaliser.sum());
    for (size_t s = 0; s < natural.size(); ++s) {
      if (!natural[s].is_constant()) posterior.statistics.push_back({natural[s], forms.moments[s]});
    }
    means.push_back(forms.moments.front());
    std::ranges::copy(forms.requirements, std::back_inserter(posterior.requirements));
    ++b;
  }
  posterior.means = [means] { return means; };
  const auto over_blocks = [&program, blocks, layer, natural = separation.natural](const auto& weight) {
    return [=, &program](Jacobians& jacobians) {
      Var total{&program, {}};
      for (size_t b = 0; b < blocks.size(); ++b) {
        total = total + weighted_grams(program, jacobians, parts_of(program, natural[b], layer[b].units),
                                       [&](int64_t i, int64_t j) {
                                         return weight(blocks[b], layer[b].units.states, i, j);
                                       });
      }
      return total.expr;
    };
  };
  posterior.variance = over_blocks(
      [](const FamilyForms& forms, int64_t, int64_t i, int64_t j) { return forms.covariance(i, j); });
  // ∂E[h]/∂v = Σᵢ Cov[h, Tᵢ]·∇ηᵢ, and a one-hot unit has an h for each state.
  posterior.contraction = over_blocks([](const FamilyForms& forms, int64_t states, int64_t i, int64_t j) {
    auto total = forms.log_normaliser.filled(0);
    for (int64_t k = 0; k < states; ++k)
      total = total + forms.covariance(std::min(k, i), std::max(k, i)) *
                          forms.covariance(std::min(k, j), std::max(k, j));
    return total;
  });
  return posterior;
}

std::pair<Var, Var> field_and_precision(Program& program, const Expr& energy, const Expr& x) {
  Adjoints adjoints;
  seed(program, adjoints, energy, number(1, 1));
  const auto slope = differentiate(program, adjoints, x);
  const auto at_zero = [&](const Expr& y) {
    return Var{&program, program.substitute(y, x.node, number(0, x.width))};
  };
  const auto hessian = Jacobians(program, x).matrix(slope);
  return {-at_zero(slope), at_zero(program.repeat(hessian, false, x.width))};
}

Var solved(const Var& precision, const Var& field) {
  if (field.expr.width == 1) return field / precision;
  return field.with(
      opaque(*field.program, {"⁻¹", {}, "_solve($0, $1)"}, {precision, field}, field.expr.width));
}

std::optional<Posterior> gaussian_posterior(Program& program, const Expr& energy, const Expr& h,
                                            const Layer& layer) {
  const auto [field, matrix] = field_and_precision(program, energy, h);
  if (!matrix.expr.is_constant()) return std::nullopt;
  const auto precision = matrix.labelled({"P"}, "precision"), eta = field.labelled({"η"}, "field");
  const auto of_factor = [&](const char* name, const char* python, int64_t size,
                             Tensor (*function)(const Tensor&)) {
    const auto value = [function, block = layer.front().name](const auto& x) {
      return function(cholesky_factor(x[0], block));
    };
    return eta.with(opaque(program, {name, value, python}, {precision}, size, size));
  };
  const auto covariance = of_factor("inverse", "torch.linalg.inv($0)", h.width, [](const Tensor& L) {
    const auto inverse =
        torch::linalg_solve_triangular(L, torch::eye(L.size(0), L.options()), /*upper=*/false);
    return inverse.t().mm(inverse);
  });
  const auto log_determinant = of_factor("log det", "torch.logdet($0)[None]", 1,
                                         [](const Tensor& L) { return 2 * L.diagonal().log().sum(); });
  const auto mean = labelled_mean(eta.with(program.project(eta, covariance)).shown_as(solved(precision, eta)),
                                  layer, 0, "ĥ", "code");
  const auto rest = eta.with(program.substitute(energy, h.node, number(0, h.width)));
  const auto variance = [&program, covariance, natural = field.expr](Jacobians& jacobians) {
    const auto slopes = jacobians.matrix(natural);
    return program.fold(program.sum(program.multiply(slopes, program.project(slopes, covariance))));
  };
  return Posterior{
      rest,
      rest - 0.5 * ((eta * mean).sum() - log_determinant + static_cast<double>(h.width) * log_two_pi(rest)),
      {{field, mean}},
      [mean] { return std::vector{mean.expr}; },
      variance};
}

}  // namespace harmonium::detail
