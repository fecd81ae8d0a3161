#include "derive/flips/moves.hpp"

#include "families/flip_sums.hpp"
#include "ir/ops/project.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

/// δ·slopes for each move, [rows, columns, hidden]. A one-hot move is δ = e − x within its unit.
Tensor shifts(const Tensor& x, const Tensor& slopes, int64_t states) {
  if (states == 1) return x.unsqueeze(2) * slopes;
  const auto by_unit = slopes.unflatten(0, {-1, states});
  const auto present = torch::einsum("buq,uqk->buk", {x.unflatten(1, {-1, states}), by_unit});
  return (by_unit - present.unsqueeze(2)).flatten(1, 2);
}

Tensor signs_of_flips(const Tensor& v, double span) { return span == 1 ? torch::rsub(v, 1, 2) : -v; }

/// Undefined where the family has no kernel, or the kernel does not serve.
Tensor kernel_flip_sums(const Conditional& present, const Flips& flips) {
  const auto* kernel = dynamic_cast<const HasFlipSums*>(&present);
  return kernel == nullptr ? Tensor() : kernel->flip_sums(flips);
}

}  // namespace

Moves::Moves(const Tensor& v, const Units& units, Tensor columns)
    : v_(v.detach()),
      columns_(std::move(columns)),
      states_(units.states),
      span_(1 - low_state(units)),
      x_(chosen(v_, 1)) {
  if (states_ == 1) x_ = signs_of_flips(x_, span_);
}

Tensor Moves::linear(const Tensor& gradient) const {
  const auto g = chosen(gradient, 1);
  if (states_ == 1) return x_ * spanned(g);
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

Tensor Moves::log_normaliser(const MakeConditional& conditional, PairwiseFlips& pairwise,
                             const std::vector<Tensor>& natural, const std::vector<Tensor>& slopes,
                             const std::optional<LocalPattern>& pattern) const {
  std::vector<Tensor> steps;
  std::vector<size_t> moving;
  for (const auto& slope : slopes) {
    if (slope.defined()) moving.push_back(steps.size());
    steps.push_back(slope.defined() ? spanned(pattern ? slope : chosen(slope, 0)) : slope);
  }
  if (moving.empty()) return torch::zeros_like(x_);
  Tensor sums;
  // The quick ways choose by the slopes' values, and reading those would stall a GPU.
  const bool quick = moving.size() == 1 && is_host(x_.device());
  if (quick && states_ == 1) {
    const Flips flips{steps[moving.front()], pattern && columns_.defined() ? signs_of_flips(v_, span_) : x_,
                      pattern};
    sums = kernel_flip_sums(*conditional(natural), flips);
    if (!sums.defined()) sums = interpolated_flip_sums(conditional, natural, moving.front(), flips);
  } else if (quick && states_ <= threshold(Threshold::most_interpolated_states)) {
    sums = interpolated(conditional, natural, moving.front(), steps[moving.front()]);
  }
  if (pattern) return sums.defined() ? chosen(sums, 1) : sums;
  if (!sums.defined() && states_ == 1) sums = pairwise(natural, steps, x_);
  return sums.defined() ? sums : one_by_one(conditional, natural, steps);
}

Tensor Moves::affine_log_normaliser(const MakeConditional& conditional, const Tensor& offset,
                                    const Tensor& slope) const {
  if (columns_.defined() || !is_host(x_.device())) return {};
  const double low = 1 - span_;
  const auto present = conditional({project_states(v_, low, slope.detach()).add_(offset)});
  return kernel_flip_sums(*present, {spanned(slope), x_, {}, low / span_});
}

/// For one-hot units: the move from each state to each other, of which every row then keeps its own.
Tensor Moves::interpolated(const MakeConditional& conditional, const std::vector<Tensor>& natural,
                           size_t moving, const Tensor& steps) const {
  const auto by_unit = steps.unflatten(0, {-1, states_});
  const auto moves = (by_unit.unsqueeze(1) - by_unit.unsqueeze(2)).flatten(0, 2);
  const auto sums = interpolated_flip_sums(conditional, natural, moving, {moves, {}, {}});
  if (!sums.defined()) return {};
  return (sums.unflatten(1, {-1, states_, states_}) * x_.unflatten(1, {-1, states_, 1})).sum(2).flatten(1);
}

Tensor Moves::one_by_one(const MakeConditional& conditional, const std::vector<Tensor>& natural,
                         const std::vector<Tensor>& steps) const {
  std::vector<size_t> moving;
  for (size_t s = 0; s < steps.size(); ++s) {
    if (steps[s].defined()) moving.push_back(s);
  }
  // Inputs: η, then the moving slopes, x and Φ(η).
  const auto change = [conditional, moving, states = states_,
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
    const auto after = conditional(moved)->log_normaliser().unflatten(0, x.sizes());
    return (after - in.back().unsqueeze(1)).sum(2);
  };
  // A chunk should fit a CPU's cache, but must be large to keep a GPU busy.
  const int64_t numbers_per_chunk = numbers_in_a_chunk(x_.device()) / 4;
  const auto chunk =
      states_ * chunk_size(x_.size(1) / states_, numbers_per_chunk / (natural.front().numel() * states_));
  const auto before = conditional(natural)->log_normaliser();
  std::vector<std::vector<Tensor>> step_chunks;
  for (const auto s : moving) step_chunks.push_back(steps[s].split(chunk));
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
