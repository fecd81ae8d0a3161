#include "derive/general/general.hpp"

#include <torch/utils.h>

#include "derive/general/chunks.hpp"
#include "derive/posterior/tree_terms.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// Σᵢⱼ Cov[Tᵢ, Tⱼ] sᵢ sⱼ over a block, [rows], where sᵢ is the slope of ηᵢ in one direction.
Tensor variance_along(const Conditional& conditional, const Units& units, const std::vector<Tensor>& slopes) {
  std::vector<Tensor> parts;
  for (const auto& slope : slopes) {
    for (const auto& part : slope.unflatten(1, {-1, units.states}).unbind(2)) parts.push_back(part);
  }
  // A natural parameter that ignores v has slopes of zero, and its covariances can be costly.
  const auto idle = [&](int64_t i) {
    return is_host(parts[i].device()) && !parts[i].requires_grad() && !parts[i].any().item<bool>();
  };
  auto total = torch::zeros({slopes.front().size(0)}, slopes.front().options());
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    for (int64_t j = i; j < std::ssize(parts); ++j) {
      if (idle(i) || idle(j)) continue;
      total = total.add((conditional.covariance(i, j) * parts[i] * parts[j]).sum(1), i == j ? 1 : 2);
    }
  }
  return total;
}

}  // namespace

BlockEnergy GeneralPath::given_visible(const Tensor& v) const {
  return [this, v](const std::vector<Tensor>& h) { return energy_(v, h); };
}

Natural GeneralPath::hidden_natural(const Tensor& v) const {
  return natural_parameters(given_visible(v), analysis_->hidden_layer, analysis_->hidden, v);
}

BlockEnergy GeneralPath::given_hidden(const Tensor& h) const {
  return [this, blocks = split_blocks(analysis_->hidden_layer, h)](const std::vector<Tensor>& v) {
    return energy_(join_blocks(v), blocks);
  };
}

Natural GeneralPath::visible_natural(const Tensor& h) const {
  return natural_parameters(given_hidden(h), analysis_->visible_layer, analysis_->visible, h);
}

Marginal GeneralPath::visible_marginal(const Tensor& h) const {
  const auto natural = visible_natural(h);
  return {rest_of_energy(given_hidden(h), analysis_->visible_layer, analysis_->visible, natural, h), natural};
}

Marginal GeneralPath::marginal(const Tensor& v) const {
  const auto natural = hidden_natural(v);
  return {rest_of_energy(given_visible(v), analysis_->hidden_layer, analysis_->hidden, natural, v), natural};
}

JointTerms GeneralPath::joint_terms(const Tensor& v) const {
  const auto takes = [&](int64_t states) {
    return analysis_->plan && analysis_->rows_alike && analysis_->holds_for(energy_, v.size(0)) &&
           analysis_->holds_for(energy_, v.size(0) * states);
  };
  if (const auto& order = analysis_->order)
    return detail::joint_terms(energy_, *order, analysis_->hidden, v, takes(order->states));
  const auto states =
      chunk_size(evaluations_for(*analysis_->tree), (1 << 22) / (v.size(0) * analysis_->numbers_per_row));
  return tree_terms(energy_, *analysis_->tree, v, takes(states) ? states : 1);
}

Tensor GeneralPath::free_energy(const Tensor& v) const {
  if (analysis_->eliminates()) return analysis_->free_energy_from(joint_terms(v));
  const auto [rest, natural] = marginal(v);
  return marginalise(rest, make_conditionals(analysis_->hidden_layer, analysis_->hidden, natural));
}

Tensor GeneralPath::score(const Tensor& v) const {
  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  const auto x = variable(v);
  return -derivative(free_energy(x), x, differentiable);
}

Tensor GeneralPath::in_chunks(const Chunk& chunk, const std::vector<Tensor>& inputs, int64_t count) const {
  const auto on_path = [self = *this, chunk](const TensorFunction& energy, const auto& given, int64_t index) {
    return chunk({self.energy_.through(energy), self.analysis_}, given, index);
  };
  return detail::in_chunks(energy_.function(), on_path, inputs, count);
}

Tensor GeneralPath::over_pairs(const PairFunction& function, const std::vector<Tensor>& inputs,
                               const Tensor& columns, int order) const {
  // Each derivative about doubles the intermediate results.
  constexpr int64_t numbers_per_chunk = 1 << 22;
  int64_t evaluations = analysis_->tree && !analysis_->order ? evaluations_for(*analysis_->tree) : 1;
  for (size_t i = 0; i < analysis_->hidden.size(); ++i) {
    evaluations += analysis_->hidden[i].by_differences ? analysis_->hidden_layer[i].units.width() : 1;
  }
  const auto count = columns.size(0), batch = inputs.front().size(0), pairs = batch * count;
  const auto room =
      chunk_size(pairs, (numbers_per_chunk >> order) / (evaluations * analysis_->numbers_per_row));
  // Where a row's energy depends on its place, as under dropout, each chunk is the batch itself with one
  // column.
  const bool any_size =
      analysis_->rows_alike && analysis_->holds_for(energy_, batch) && analysis_->holds_for(energy_, room);
  const auto chunk = any_size ? room : batch;

  const auto part = [=, listed = columns.clone()](const GeneralPath& path, const std::vector<Tensor>& whole,
                                                  int64_t index) {
    const auto pair = torch::arange(index * chunk, std::min(pairs, (index + 1) * chunk), listed.options());
    std::vector<Tensor> rows;
    rows.reserve(whole.size());
    for (const auto& input : whole) rows.push_back(input.index_select(0, pair.remainder(batch)));
    return function(path, rows, listed.take(pair.div(batch, "floor")));
  };
  const auto chunks = (pairs + chunk - 1) / chunk;
  std::vector<Tensor> results;
  if (pairs > room) results.push_back(in_chunks(part, inputs, chunks));
  for (int64_t index = 0; pairs <= room && index < chunks; ++index)
    results.push_back(part(*this, inputs, index));
  const auto all = torch::cat(results).unflatten(0, {count, batch}).transpose(0, 1).contiguous();
  return torch::GradMode::is_enabled() ? all : all.detach();
}

/// `rows` holds v and then η(v). With the moments μ held fixed, g = ∂(rest − μ·η)/∂vᵢ has ∂g/∂vᵢ for its
/// curvature, and ∂g/∂μ = −∂η/∂vᵢ gives the variance, so one backward pass yields both.
Tensor GeneralPath::variance_and_curvature(const std::vector<Tensor>& rows, const Tensor& column) const {
  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  const auto& layer = analysis_->hidden_layer;
  const auto x = variable(rows.front());
  auto [expected_energy, natural] = marginal(x);

  auto given = rows;
  for (auto& eta : given) eta = ordinary(eta);
  std::vector<Tensor> variables{x};
  BlockConditionals conditionals;
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto first = given.begin() + std::ssize(variables);
    conditionals.push_back(
        make_conditional(layer[i], analysis_->hidden[i], {first, first + std::ssize(natural[i])}));
    for (int64_t s = 0; s < std::ssize(natural[i]); ++s) {
      variables.push_back(variable(conditionals[i]->expected_statistic(s)));
      expected_energy = expected_energy - (variables.back() * natural[i][s]).sum(1);
    }
  }
  const auto pick = ordinary(column).unsqueeze(1);
  const auto slopes =
      derivatives(derivative(expected_energy, x, true).gather(1, pick), variables, differentiable);

  auto variance = torch::zeros({x.size(0)}, x.options());
  auto next = slopes.begin() + 1;
  for (size_t i = 0; i < layer.size(); next += std::ssize(natural[i++])) {
    variance =
        variance + variance_along(*conditionals[i], layer[i].units, {next, next + std::ssize(natural[i])});
  }
  return torch::cat({variance.unsqueeze(1), slopes.front().gather(1, pick)}, 1);
}

/// The same for coupled units, where `rows` holds v alone. The terms θ are linear in E, so the moments are
/// μ = ∂F/∂θ and their covariance is −∂μ/∂θ.
Tensor GeneralPath::joint_variance_and_curvature(const std::vector<Tensor>& rows,
                                                 const Tensor& column) const {
  const bool differentiable = torch::GradMode::is_enabled();
  const Differentiating enabled;
  const auto x = variable(rows.front());
  auto terms = joint_terms(x);
  std::vector<Tensor> moving, held;
  for (auto* part : terms.parts()) {
    moving.push_back(*part);
    held.push_back(*part = variable(*part));
  }
  const auto moments = derivatives(analysis_->free_energy_from(terms), held, true);
  const auto dot = [&](const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
    auto total = torch::zeros({x.size(0)}, x.options());
    for (size_t i = 0; i < a.size(); ++i) total = total + (a[i] * b[i]).reshape({x.size(0), -1}).sum(1);
    return total;
  };
  // Along the unit, θ has the slope t and the curvature u. Both come from a product with stand-ins for μ.
  std::vector<Tensor> stand_ins;
  for (const auto& moment : moments) stand_ins.push_back(torch::zeros_like(moment).requires_grad_());
  const auto pick = ordinary(column).unsqueeze(1);
  const auto slope = derivative(dot(stand_ins, moving), x, true).gather(1, pick);
  const auto t = derivatives(slope, stand_ins, differentiable);
  const auto u = derivatives(derivative(slope, x, true).gather(1, pick), stand_ins, differentiable);
  const auto result =
      torch::stack({-dot(t, derivatives(dot(moments, t), held, differentiable)), dot(moments, u)}, 1);
  return differentiable ? result : result.detach();
}

ScoreTerms GeneralPath::score_terms(const Tensor& v, const Tensor& columns) const {
  std::vector<Tensor> inputs{v};
  for (const auto& block : analysis_->eliminates() ? Natural() : hidden_natural(v))
    inputs.insert(inputs.end(), block.begin(), block.end());
  const auto terms = [](const GeneralPath& path, const auto& rows, const Tensor& column) {
    return path.analysis_->eliminates() ? path.joint_variance_and_curvature(rows, column)
                                        : path.variance_and_curvature(rows, column);
  };
  const auto wanted = columns.defined() ? columns : torch::arange(v.size(1), v.options().dtype(torch::kLong));
  const auto sums = over_pairs(terms, inputs, wanted, 2).sum(1);
  return {0.5 * score(v).square().sum(1), sums.select(1, 0), sums.select(1, 1)};
}

Tensor GeneralPath::block_differences(const Tensor& v, const Block& block, double step,
                                      Tensor columns) const {
  const auto& [name, units, offset] = block;
  if (!columns.defined()) columns = torch::arange(units.width(), v.options().dtype(torch::kLong));
  const auto changed = [units, offset, step](const GeneralPath& path, const std::vector<Tensor>& rows,
                                             const Tensor& column) {
    const auto& x = rows.front();
    const auto pick = offset + column.unsqueeze(1);
    const auto present = x.gather(1, pick);
    if (const auto limit = count_limit(units))
      return path.free_energy(x.scatter(1, pick, (present + step).clamp(0, *limit)));
    if (units.states == 1) return path.free_energy(x.scatter(1, pick, 1 + low_state(units) - present));
    const auto site =
        pick - (pick - offset).remainder(units.states) + torch::arange(units.states, pick.options());
    return path.free_energy(x.scatter(1, site, 0).scatter(1, pick, 1));
  };
  const auto differences = over_pairs(changed, {v}, columns, 0) - free_energy(v).unsqueeze(1);
  return units.states == 1 ? differences : differences * (1 - v.index_select(1, offset + columns));
}

}  // namespace harmonium::detail
