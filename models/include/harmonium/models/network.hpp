#pragma once

#include "harmonium/model.hpp"

namespace harmonium::models {

/// A pairwise model of a questionnaire: E = −½ t′Jt − field′v. Each column is a one-hot unit, so each level
/// has its own frequency. Its node t is the standardised normal score of its level, as in a polychoric
/// correlation. A number's levels are its bins. A category of more than two values has a node for each.
struct Network : Model {
  Tensor J;       ///< [nodes, nodes]. Only its symmetric part counts, without pairs inside a column.
  Tensor field;   ///< [levels of all columns]
  Tensor scores;  ///< From v to t, [levels of all columns, nodes].
  Tensor apart;   ///< Like J: 1 where two nodes are of different columns.

  /// Reads what `reads_tables` passes.
  explicit Network(const Options& o)
      : levels_(o.sizes("states", std::vector<int64_t>(o.columns(), 3))), rows_(o.size("rows", 1000)) {
    const auto kinds = o.text("kinds", std::string(o.columns(), 'n'));
    if (std::ssize(levels_) != o.columns() || kinds.size() != levels_.size())
      throw Error("the options 'states' and 'kinds' need an entry for each column");
    for (size_t column = 0; column < levels_.size(); ++column) {
      levels_[column] = std::max<int64_t>(2, levels_[column]);
      nodes_.push_back(kinds[column] == 'c' && levels_[column] > 2 ? levels_[column] : 1);
    }
    for (auto first = levels_.begin(), end = first; first != levels_.end(); first = end) {
      end = std::find_if(first, levels_.end(), [&](int64_t count) { return count != *first; });
      visible("v" + std::to_string(first - levels_.begin()), one_hot(end - first, *first));
    }
    const auto owners = torch::repeat_interleave(torch::tensor(nodes_));
    J = register_parameter("J", torch::zeros({owners.numel(), owners.numel()}));
    field = register_parameter("field", torch::zeros({width(visible_layer())}));
    scores = register_buffer("scores", scores_for(torch::ones_like(field)));
    apart = register_buffer("apart", 1.0 * (owners.unsqueeze(1) != owners));
  }

  Tensor energy(const Tensor& v, const Hidden& /*h*/) override {
    const auto t = v.matmul(scores);
    return -0.5 * (t.matmul(J * apart) * t).sum(1) - v.matmul(field);
  }

  void initialise(const Batch& data) override {
    const auto shares = data.mean(data.values) + 0.5 / static_cast<double>(rows_);
    field.copy_(shares.log());
    scores.copy_(scores_for(shares));
  }

  TrainingDefaults training_defaults(const DataSize& /*data*/) const override {
    return {.objective = "pl", .reads_tables = true, .l1 = {"J=auto"}};
  }

 private:
  /// A level's normal score is the mean of a standard normal between the quantiles that bound its share.
  Tensor scores_for(const Tensor& shares) const {
    std::vector<Tensor> blocks;
    for (const auto& own : shares.split_with_sizes(levels_)) {
      const auto p = own / own.sum();
      const auto density = [](const Tensor& share) {
        return (-0.5 * torch::special_ndtri(share.clamp(0, 1)).square()).exp();
      };
      auto t = nodes_[blocks.size()] > 1
                   ? torch::eye(p.size(0), p.options())
                   : ((density(p.cumsum(0) - p) - density(p.cumsum(0))) / p).unsqueeze(1);
      t = t - p.matmul(t);
      blocks.push_back(t / p.matmul(t.square()).sqrt());
    }
    return torch::block_diag(blocks);
  }

  std::vector<int64_t> levels_;  // Of each column.
  std::vector<int64_t> nodes_;
  int64_t rows_;
};

}  // namespace harmonium::models
