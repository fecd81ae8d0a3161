#include "derive/moves.hpp"

#include "families/flip_sums.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {
namespace {

/// δ·slopes for each move, [rows, columns, hidden]. A one-hot move is δ = e − x within its unit.
Tensor shifts(const Tensor& x, const Tensor& slopes, int64_t states) {
  if (states == 1) return x.unsqueeze(2) * slopes;
  const auto by_unit = slopes.unflatten(0, {-1, states});
  const auto present = torch::einsum("buq,uqk->buk", {x.unflatten(1, {-1, states}), by_unit});
  return (by_unit - present.unsqueeze(2)).flatten(1, 2);
}

}  // namespace

Moves::Moves(const Tensor& v, const Units& units, Tensor columns)
    : columns_(std::move(columns)),
      states_(units.states),
      span_(1 - low_state(units)),
      x_(chosen(v.detach(), 1)) {
  if (states_ == 1) x_ = span_ == 1 ? torch::rsub(x_, 1, 2) : -x_;
}

Tensor Moves::linear(const Tensor& gradient) const {
  const auto g = chosen(gradient, 1);
  if (states_ == 1) return x_ * (span_ == 1 ? g : g * span_);
  const auto present = (g * x_).unflatten(1, {-1, states_}).sum(2, true);
  return (g.unflatten(1, {-1, states_}) - present).flatten(1);
}

Tensor Moves::quadratic(const Tensor& blocks) const {
  if (states_ == 1) return (chosen(blocks, 0).t() * (span_ * span_)).expand_as(x_);
  const auto H = chosen(blocks, 0).unflatten(0, {-1, states_});  // [units, states, states]
  // cost[u, p, q] is δ′Hδ for a move from state p to state q.
  const auto own = H.diagonal(0, 1, 2);
  const auto cost = own.unsqueeze(1) + own.unsqueeze(2) - H - H.mT();
  return torch::einsum("bup,upq->buq", {x_.unflatten(1, {-1, states_}), cost}).flatten(1);
}

Tensor Moves::log_normaliser(const Block& block, const Fit& fit, const std::vector<Tensor>& natural,
                             const std::vector<Tensor>& slopes) const {
  std::vector<size_t> moving;
  std::vector<Tensor> steps;
  for (size_t s = 0; s < slopes.size(); ++s) {
    if (!slopes[s].defined()) continue;
    moving.push_back(s);
    steps.push_back(span_ == 1 ? chosen(slopes[s], 0) : chosen(slopes[s], 0) * span_);
  }
  if (moving.empty()) return torch::zeros_like(x_);
  const auto conditional = make_conditional(block, fit, natural);
  const auto* kernel = dynamic_cast<const HasFlipSums*>(conditional.get());
  if (kernel != nullptr && states_ == 1 && x_.is_cpu()) return kernel->flip_sums(steps.front(), x_);

  // Inputs: η, then the moving slopes, x and Φ(η).
  const auto change = [block, fit, moving, states = states_,
                       count = natural.size()](const std::vector<Tensor>& in) {
    const auto& x = in[in.size() - 2];
    std::vector<Tensor> moved;
    for (size_t s = 0; s < count; ++s) {
      const auto position = std::ranges::find(moving, s);
      auto eta = in[s].unsqueeze(1);
      if (position != moving.end()) eta = eta + shifts(x, in[count + (position - moving.begin())], states);
      const bool shared = s > 0 && eta.size(0) * eta.size(1) == 1;
      moved.push_back((shared ? eta : eta.expand({x.size(0), x.size(1), -1})).flatten(0, 1));
    }
    const auto after = make_conditional(block, fit, moved)->log_normaliser().unflatten(0, x.sizes());
    return (after - in.back().unsqueeze(1)).sum(2);
  };
  // A chunk should fit a CPU's cache, but must be large to keep a GPU busy.
  const int64_t numbers_per_chunk = x_.is_cpu() ? 1 << 18 : 1 << 25;
  const auto chunk = states_ * std::max<int64_t>(1, numbers_per_chunk / (natural.front().numel() * states_));
  const auto before = conditional->log_normaliser();
  std::vector<std::vector<Tensor>> step_chunks;
  step_chunks.reserve(steps.size());
  for (const auto& step : steps) step_chunks.push_back(step.split(chunk));
  std::vector<Tensor> results;
  for (const auto& x : x_.split(chunk, 1)) {
    auto inputs = natural;
    for (const auto& chunks : step_chunks) inputs.push_back(chunks[results.size()]);
    inputs.insert(inputs.end(), {x, before});
    results.push_back(recomputed(change, inputs));
  }
  return torch::cat(results, 1);
}

}  // namespace harmonium::detail
