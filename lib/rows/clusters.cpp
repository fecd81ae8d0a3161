#include "harmonium/clusters.hpp"

#include <torch/utils.h>

#include <numeric>

#include "model/layer.hpp"

namespace harmonium {
namespace {

constexpr int64_t neighbour_count = 15;

/// The distances to each point's nearest others, and their numbers. Each is [points, neighbours].
std::tuple<Tensor, Tensor> nearest_others(const Tensor& points) {
  const auto distances = torch::cdist(points, points);
  distances.diagonal().fill_(INFINITY);
  return distances.topk(std::min(neighbour_count, points.size(0) - 1), 1, /*largest=*/false);
}

/// Whitened data are narrow along the lines between their clusters, and wide across them. This map makes the
/// steps between neighbours equally long in every direction.
Tensor local_metric(const Tensor& points) {
  const auto columns = points.size(1);
  auto metric = torch::diag(points.std(0).clamp_min(1e-12).reciprocal());
  for (int round = 0; round < 3; ++round) {
    const auto x = points.mm(metric);
    const auto steps = (x.index({std::get<1>(nearest_others(x))}) - x.unsqueeze(1)).view({-1, columns});
    const auto [variances, axes] = torch::linalg_eigh(steps.t().mm(steps) / steps.size(0));
    metric = metric.mm(axes * (variances + 1e-2 * variances.mean() + 1e-20).rsqrt());
  }
  return metric;
}

/// Groups of points that are joined by their nearest neighbours. Each group joins the one that it has most
/// links with, if those are more than one stray point could make, or if it is too small to be a cluster.
std::vector<int64_t> linked_groups(const Tensor& neighbours, const Tensor& forced) {
  const auto others = neighbours.accessor<int64_t, 2>();
  std::vector<int64_t> parent(neighbours.size(0));
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](int64_t i) {
    while (parent[i] != i) i = parent[i] = parent[parent[i]];
    return i;
  };
  const auto join = [&](int64_t i, int64_t j) { parent[root(i)] = root(j); };
  const auto pairs = forced.accessor<int64_t, 2>();
  for (int64_t k = 0; k < pairs.size(0); ++k) join(pairs[k][0], pairs[k][1]);
  for (int64_t i = 0; i < others.size(0); ++i) join(i, others[i][0]);
  for (bool changed = true; std::exchange(changed, false);) {
    std::map<int64_t, std::map<int64_t, int64_t>> links;
    std::map<int64_t, int64_t> sizes;
    for (int64_t i = 0; i < others.size(0); ++i) {
      ++sizes[root(i)];
      for (int64_t k = 0; k < others.size(1); ++k) {
        if (const auto other = root(others[i][k]); other != root(i)) ++links[root(i)][other];
      }
    }
    for (const auto& [group, counts] : links) {
      const auto [other, count] =
          *std::ranges::max_element(counts, {}, [](auto& link) { return link.second; });
      if (sizes[group] > neighbour_count && count <= 2 * neighbour_count) continue;
      join(group, other);
      changed = true;
    }
  }
  for (int64_t i = 0; i < std::ssize(parent); ++i) parent[i] = root(i);
  return parent;
}

Tensor commonest_states(const Units& units, const Tensor& means) {
  if (!units.discrete()) return means;
  const auto codes = units.states > 1 ? means.unflatten(1, {-1, units.states}).argmax(2)
                                      : (means > (1 + detail::low_state(units)) / 2).to(torch::kLong);
  return detail::states_from_codes(units, codes).to(means.dtype());
}

}  // namespace

/// A change of any discrete unit has the length 1, and an angle is a point on a circle.
Tensor Clusters::placed(const Tensor& v) const {
  auto blocks = detail::split_blocks(layer_, v.detach().slice(1, 0, width(layer_)).cpu().to(torch::kFloat));
  for (size_t i = 0; const auto& [name, units, offset] : layer_) {
    auto& x = blocks[i++];
    x = detail::is_angle(units) ? torch::cat({x.cos(), x.sin()}, 1)
        : units.states > 1      ? x / std::sqrt(2)
                                : detail::to_line(units, x) / (1 - detail::low_state(units));
  }
  const auto x = torch::cat(blocks, 1);
  return metric_.defined() ? x.mm(metric_) : x;
}

Clusters::Clusters(Layer layer, const Batch& data) : layer_(std::move(layer)) {
  const torch::NoGradGuard no_gradients;
  constexpr int64_t most_rows = 2000, most_columns = 64;
  const auto chosen =
      torch::linspace(0, data.values.size(0) - 1, std::min(most_rows, data.values.size(0)), torch::kDouble);
  points_ = placed(data.values).index_select(0, chosen.to(torch::kLong));
  const bool stepped = detail::all_units(layer_, detail::has_steps);
  // Rounded numbers repeat, and a repeated row is no cluster. Among discrete rows it is one.
  if (!stepped) points_ = std::get<0>(torch::unique_dim(points_, 0));
  labels_ = torch::zeros({points_.size(0)}, torch::kLong);
  if (points_.size(0) > 2 * neighbour_count) {
    if (!stepped && points_.size(1) <= std::min(most_columns, points_.size(0) / 10))
      points_ = points_.mm(metric_ = local_metric(points_));
    // An objective of flips sees the ratio of two rows that are one move apart.
    const auto one_move = stepped ? (torch::cdist(points_, points_) < 1.2).triu(1).nonzero()
                                  : torch::zeros({0, 2}, torch::kLong);
    const auto groups = torch::tensor(linked_groups(std::get<1>(nearest_others(points_)), one_move));
    labels_ = std::get<1>(torch::_unique(groups, true, true));
  }

  const auto rows = data.values.detach().slice(1, 0, width(layer_)).cpu().to(torch::kDouble);
  auto members = labels_.max().item<int64_t>() == 0 ? rows.new_ones({rows.size(0), 1})
                                                    : torch::one_hot(of(data.values)).to(torch::kDouble);
  if (data.weights.defined()) members = members * data.weights.cpu().unsqueeze(1);
  const auto [masses, order] = members.sum(0).sort(0, /*descending=*/true);
  weights_ = masses / masses.sum();
  labels_ = order.argsort().take(labels_);
  const auto means = members.index_select(1, order).t().mm(rows) / masses.clamp_min(1e-30).unsqueeze(1);
  centres_ = detail::map_blocks(layer_, means, commonest_states).to(data.values.options());
}

Tensor Clusters::of(const Tensor& v) const {
  std::vector<Tensor> nearest;
  for (const auto& part : placed(v).split(2000)) nearest.push_back(torch::cdist(part, points_).argmin(1));
  return labels_.take(torch::cat(nearest));
}

}  // namespace harmonium
