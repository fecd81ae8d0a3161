#include "derive/posterior/natural.hpp"

#include <torch/utils.h>

#include "capture/record.hpp"
#include "families/forms.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

std::vector<Tensor> reference_states(const Layer& layer, const Tensor& like) {
  std::vector<Tensor> states;
  for (const auto& block : layer)
    states.push_back(reference_state(block.units, like.options()).repeat({like.size(0), 1}));
  return states;
}

/// ∂E/∂x at probe point a is −Σₛ ηₛ Tₛ′(xₐ); this is the matrix that solves for η.
const Tensor& solver(const std::shared_ptr<const Family>& family) {
  thread_local std::map<std::shared_ptr<const Family>, Tensor> known;
  auto& matrix = known[family];
  if (matrix.defined()) return matrix;
  const Unrecorded unrecorded;
  const auto points = torch::tensor(family->probe_points(), torch::kDouble).requires_grad_();
  std::vector<Tensor> slopes;
  for (const auto& statistic : family->statistics(points))
    slopes.push_back(derivative(statistic, points, false));
  return matrix = -torch::stack(slopes, 1).inverse();
}

Tensor by_differences(const BlockEnergy& energy, const Layer& layer, size_t block, const Tensor& like) {
  auto states = reference_states(layer, like);
  const auto& units = layer[block].units;
  const auto reference = states[block];
  const auto base = energy(states);
  std::vector<Tensor> columns;
  for (int64_t column = 0; column < units.width(); ++column) {
    states[block] = reference.clone();
    states[block].narrow(1, column - column % units.states, units.states).zero_();
    states[block].select(1, column).fill_(1);
    columns.push_back(base - energy(states));
  }
  return torch::stack(columns, 1) / (1 - low_state(units));
}

}  // namespace

Natural natural_parameters(const BlockEnergy& energy, const Layer& layer, const std::vector<Fit>& fits,
                           const Tensor& like) {
  const bool differentiable = torch::GradMode::is_enabled();
  Natural natural(layer.size());
  size_t probes = 0;
  for (size_t i = 0; i < layer.size(); ++i) {
    if (fits[i].by_differences) {
      natural[i] = {by_differences(energy, layer, i, like)};
    } else {
      natural[i].resize(fits[i].family->probe_points().size());
      probes = std::max(probes, natural[i].size());
    }
  }

  const Differentiating enabled;
  for (size_t a = 0; a < probes; ++a) {
    auto states = reference_states(layer, like);
    const auto probed = [&](size_t i) { return !fits[i].by_differences && a < natural[i].size(); };
    for (size_t i = 0; i < layer.size(); ++i) {
      if (probed(i)) states[i].fill_(fits[i].family->probe_points()[a]).requires_grad_();
    }
    const auto slopes = derivatives(energy(states), states, differentiable);
    for (size_t i = 0; i < layer.size(); ++i) {
      if (!probed(i)) continue;
      const auto weights = solver(fits[i].family).accessor<double, 2>();
      for (size_t s = 0; s < natural[i].size(); ++s) {
        const auto part = slopes[i] * weights[s][a];
        natural[i][s] = a == 0 ? part : natural[i][s] + part;
      }
    }
  }
  return natural;
}

Tensor inner_product(const Family& family, const std::vector<Tensor>& natural, const Tensor& x) {
  const auto statistics = family.statistics(x);
  auto total = natural[0] * statistics[0];
  for (size_t s = 1; s < natural.size(); ++s) total = total + natural[s] * statistics[s];
  return total;
}

Tensor rest_of_energy(const BlockEnergy& energy, const Layer& layer, const std::vector<Fit>& fits,
                      const Natural& natural, const Tensor& like) {
  const auto states = reference_states(layer, like);
  auto rest = energy(states);
  for (size_t i = 0; i < layer.size(); ++i)
    rest = rest + inner_product(*fits[i].family, natural[i], states[i]).sum(1);
  return rest;
}

std::shared_ptr<const Conditional> make_conditional(const Block& block, const Fit& fit,
                                                    const std::vector<Tensor>& natural) {
  try {
    return fit.family->conditional(natural, block.units.states);
  } catch (const Error& error) {
    refuse_conditional(*fit.family, block, error);
  }
}

BlockConditionals make_conditionals(const Layer& layer, const std::vector<Fit>& fits,
                                    const Natural& natural) {
  BlockConditionals conditionals;
  for (size_t i = 0; i < layer.size(); ++i)
    conditionals.push_back(make_conditional(layer[i], fits[i], natural[i]));
  return conditionals;
}

Tensor inner_product(const Layer& layer, const std::vector<Fit>& fits, const Natural& natural,
                     const Tensor& x) {
  auto total = torch::zeros({x.size(0)}, x.options());
  const auto blocks = split_blocks(layer, x);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto statistics = fits[i].family->statistics(blocks[i]);
    for (size_t s = 0; s < statistics.size(); ++s) {
      const auto& eta = natural[i][s];
      total = total + (eta.size(0) == 1 ? statistics[s].mv(eta[0]) : (eta * statistics[s]).sum(1));
    }
  }
  return total;
}

Tensor marginalise(Tensor rest, const BlockConditionals& conditionals) {
  for (const auto& conditional : conditionals) rest = rest - conditional->log_normaliser().sum(1);
  return rest;
}

}  // namespace harmonium::detail
