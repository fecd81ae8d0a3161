#include "derive/posterior/tree_terms.hpp"

#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// The same for `Forest::parents`, [edges].
Tensor parents_of_edges(const Forest& forest, torch::Device device) {
  return table_on(forest.parents, device).slice(0, forest.roots());
}

/// Hidden states in which at most two units have left state 0, and where each entry of the tables is among
/// them.
struct MovedStates {
  explicit MovedStates(const HiddenTree& tree) {
    const auto& forest = tree.forest;
    const auto add = [&](int64_t a, int64_t s, int64_t b, int64_t t) {
      if (s == 0 || t == 0 || s >= tree.states_of[a] || t >= tree.states_of[b]) return int64_t{0};
      moves.insert(moves.end(), {a, b, s, t});
      return std::ssize(moves) / 4 - 1;
    };
    for (int64_t place = 0; place < forest.size(); ++place) {
      for (int64_t s = 0; s < tree.states; ++s) {
        unary.push_back(add(place, s, place, s));
        for (int64_t t = 0; place >= forest.roots() && t < tree.states; ++t)
          pairs.push_back(add(place, s, forest.parents[place], t));
      }
    }
  }

  Index moves{0, 0, 0, 0};  // Two places, and then their states.
  Index unary;
  Index pairs;
};

class TreeMarginal : public Conditional {
 public:
  TreeMarginal(Block block, Tensor mean, std::function<Tensor(Generator&)> draw)
      : block_(std::move(block)), mean_(std::move(mean)), draw_(std::move(draw)) {}

  Tensor sample(Generator& generator) const override {
    return draw_(generator).narrow(1, block_.offset, block_.units.width());
  }
  Tensor log_normaliser() const override { refuse_own_normaliser(block_); }
  Tensor expected_statistic(int64_t /*s*/) const override { return mean_; }
  Tensor covariance(int64_t i, int64_t j) const override {
    const auto by_state = mean_.unflatten(1, {-1, block_.units.states});
    const auto a = by_state.select(2, i), b = by_state.select(2, j);
    return i == j ? (a - low_state(block_.units)) * (1 - a) : -a * b;
  }

 private:
  Block block_;
  Tensor mean_;
  std::function<Tensor(Generator&)> draw_;
};

}  // namespace

int64_t evaluations_for(const HiddenTree& tree) {
  return 1 + (tree.forest.size() + tree.forest.edges() * (tree.states - 1)) * (tree.states - 1);
}

JointTerms tree_terms(const JointEnergy& energy, const HiddenTree& tree, const Tensor& v, int64_t at_once) {
  const MovedStates states(tree);
  const auto rows = v.size(0), count = std::ssize(states.moves) / 4, K = tree.states;
  const auto moves = table_on(states.moves, v.device()).view({-1, 4});
  const auto repeated = at_once == 1 ? v : v.repeat({at_once, 1});
  std::vector<Tensor> parts;
  for (int64_t first = 0; first < count; first += at_once) {
    // The last batch is filled up, so that all have one size.
    const auto own = moves.index_select(0, torch::arange(first, first + at_once, moves.options()) % count);
    const auto codes =
        own.new_zeros({at_once, tree.forest.size()}).scatter(1, own.slice(1, 0, 2), own.slice(1, 2));
    auto h =
        tree.blocks_at(v.new_zeros({at_once, codes.size(1), K}).scatter(2, codes.unsqueeze(2), 1).flatten(1));
    for (auto& block : h) block = block.unsqueeze(1).expand({-1, rows, -1}).flatten(0, 1).contiguous();
    parts.push_back(energy(repeated, h).view({at_once, rows}));
  }
  const auto energies = torch::cat(parts).t();
  const auto changes = energies - energies.slice(1, 0, 1);
  const auto unary = changes.index_select(1, table_on(states.unary, v.device())).view({rows, -1, K});
  const auto both = table_on(states.pairs, v.device());
  const auto alone = unary.slice(1, tree.forest.roots()).unsqueeze(3) +
                     unary.index_select(1, parents_of_edges(tree.forest, v.device())).unsqueeze(2);
  JointTerms terms{energies.select(1, 0), unary.flatten(1), {}};
  terms.pairs = torch::where(both > 0, changes.index_select(1, both) - alone.flatten(1), 0);
  return terms;
}

Tensor energy_from(const JointTerms& terms, const HiddenTree& tree, const std::vector<Tensor>& h) {
  const auto rows = terms.base.size(0);
  auto x = terms.base.new_zeros({rows, tree.forest.size() * tree.states});
  for (size_t block = 0; block < h.size(); ++block)
    x.index_copy_(1, table_on(tree.indicators_of(block), x.device()), (h[block] == 1).to(x.options()));
  const auto by_place = x.view({rows, -1, tree.states});
  by_place.select(2, 0) += 1 - by_place.sum(2);
  const auto both = by_place.slice(1, tree.forest.roots()).unsqueeze(3) *
                    by_place.index_select(1, parents_of_edges(tree.forest, x.device())).unsqueeze(2);
  return terms.base + (terms.table * x).sum(1) + (terms.pairs * both.flatten(1)).sum(1);
}

Tensor free_energy_from(const JointTerms& terms, const HiddenTree& tree) {
  return terms.base - log_mass(tree.forest, potentials_of(tree, -terms.table, -terms.pairs));
}

Conditionals conditionals_from(const JointTerms& terms, const std::shared_ptr<const HiddenTree>& tree) {
  const auto marginals = log_marginals(tree->forest, potentials_of(*tree, -terms.table, -terms.pairs));
  const auto draw = [tree, marginals](Generator& generator) {
    return join_blocks(tree->blocks_at(draw_along(tree->forest, marginals, generator).flatten(0, 1).t()));
  };
  BlockConditionals blocks;
  for (const auto& mean : tree->blocks_at(marginals.unary.exp().flatten(0, 1).t()))
    blocks.push_back(std::make_shared<TreeMarginal>(tree->layer[blocks.size()], mean, draw));
  return {tree->layer, blocks, draw};
}

}  // namespace harmonium::detail
