#include "derive/posterior/sum_product.hpp"

#include "util/random.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// Potentials by level. The roots have no pairs.
struct ByLevel {
  ByLevel(const Forest& forest, const Potentials& all) : unary(all.unary.split_with_sizes(forest.levels)) {
    if (forest.edges() > 0 && all.pairs.defined())
      pairs = all.pairs.split_with_sizes(c10::IntArrayRef(forest.levels).slice(1));
    pairs.insert(pairs.begin(), Tensor());
    pairs.resize(unary.size());
  }
  std::vector<Tensor> unary;
  std::vector<Tensor> pairs;
};

/// For each node of a level, its parent's entry of `x`.
Tensor from_parents(const Forest& forest, size_t level, const Tensor& x) {
  return forest.above[level].empty() ? x : x.index_select(0, table_on(forest.above[level], x.device()));
}

/// `x` of the level above, plus what the children send.
Tensor with_messages(const Forest& forest, size_t level, const Tensor& x, const Tensor& messages) {
  if (forest.above[level].empty()) return x + messages;
  auto shape = messages.sizes().vec();
  shape[0] = x.size(0);
  return added_by_index(x.expand(shape), 0, table_on(forest.above[level], x.device()), messages);
}

struct Upward {
  Tensor roots;                      // [roots, states, rows], with all below them summed out
  std::vector<Tensor> shifts;        // What was taken out of the messages on the way.
  std::vector<Tensor> conditionals;  // By level.
};

enum class Pass : uint8_t { plain, rescaled, with_conditionals };

/// The message to a parent in state t is log Σₛ exp(belief(s) + pair(s, t)). Those of a long chain would grow
/// until they had lost their digits, so the greatest entry of each is taken out.
Upward upward(const Forest& forest, const Potentials& potentials, Pass pass) {
  const ByLevel own(forest, potentials);
  Upward result{own.unary.back(), {}, std::vector<Tensor>(own.unary.size())};
  for (auto level = own.unary.size() - 1; level > 0; --level) {
    const auto joint = result.roots.unsqueeze(2) + own.pairs[level];
    const auto top = joint.detach().amax(1, true);
    const auto centred = joint - top, sums = centred.exp().sum(1, true).log();
    if (pass == Pass::with_conditionals) result.conditionals[level] = centred - sums;
    if (pass != Pass::plain) result.shifts.push_back(top.amax(2, true));
    const auto messages = sums + (pass == Pass::plain ? top : top - result.shifts.back());
    result.roots = with_messages(forest, level, own.unary[level - 1], messages.squeeze(1));
  }
  return result;
}

/// As logsumexp over the states, whose own derivatives lose their digits where the masses are large.
Tensor summed_over_states(const Tensor& x) {
  const auto top = x.detach().amax(1, true);
  return (x - top).exp().sum(1).log() + top.squeeze(1);
}

}  // namespace

Potentials potentials_of(const HiddenTree& tree, const Tensor& unary, const Tensor& pairs) {
  const auto K = tree.states;
  Potentials potentials{unary.t().contiguous().view({-1, K, unary.size(0)}),
                        pairs.t().contiguous().view({-1, K, K, pairs.size(0)})};
  potentials.unary = potentials.unary.expand({-1, -1, unary.size(0) == 1 ? pairs.size(0) : unary.size(0)});
  if (std::ranges::min(tree.states_of) == K) return potentials;
  const auto possible = torch::arange(K, unary.options().dtype(torch::kLong)) <
                        table_on(tree.states_of, unary.device()).unsqueeze(1);
  // Unlike −∞, this leaves the derivatives finite.
  potentials.unary = torch::where(possible.unsqueeze(2), potentials.unary, -1e30);
  return potentials;
}

Tensor log_mass(const Forest& forest, const Potentials& potentials) {
  const auto pass = upward(forest, potentials, Pass::rescaled);
  return summed_over_states(pass.roots).sum(0) + torch::cat(pass.shifts).sum({0, 1, 2});
}

Tensor log_mass_by_tree(const Forest& forest, const Potentials& potentials) {
  return summed_over_states(upward(forest, potentials, Pass::plain).roots);
}

Potentials log_marginals(const Forest& forest, const Potentials& potentials) {
  const auto pass = upward(forest, potentials, Pass::with_conditionals);
  std::vector marginals{pass.roots.log_softmax(1)};
  for (size_t level = 1; level < forest.levels.size(); ++level) {
    const auto parents = from_parents(forest, level, marginals.back());
    marginals.push_back((pass.conditionals[level] + parents.unsqueeze(1)).logsumexp(2));
  }
  return {torch::cat(marginals), torch::cat(c10::ArrayRef(pass.conditionals).slice(1))};
}

Tensor draw_along(const Forest& forest, const Potentials& marginals, Generator& generator) {
  const auto states = marginals.unary.size(1);
  auto local = generator_on(marginals.unary.device(), generator);
  // The largest of the log-probabilities, each plus Gumbel noise, has their distribution.
  const auto waits = torch::empty(marginals.unary.sizes(), marginals.unary.options())
                         .exponential_(1, local)
                         .clamp_min_(1e-30);
  const ByLevel own(forest, {-waits.log(), marginals.pairs.detach()});
  std::vector codes{(marginals.unary.detach().narrow(0, 0, forest.roots()) + own.unary[0]).argmax(1, true)};
  for (size_t level = 1; level < forest.levels.size(); ++level) {
    const auto parents = from_parents(forest, level, codes.back()).unsqueeze(1).expand({-1, states, -1, -1});
    codes.push_back((own.pairs[level].gather(2, parents).squeeze(2) + own.unary[level]).argmax(1, true));
  }
  return torch::zeros_like(waits).scatter_(1, torch::cat(codes), 1);
}

/// By the law of total variance, each node adds E var[g | parent], where g is the mean of all terms at and
/// below the node, given its own state and its parent's.
Tensor variance_along_trees(const Forest& forest, const Potentials& marginals, const Potentials& terms) {
  const ByLevel p(forest, {marginals.unary.exp(), forest.edges() > 0 ? marginals.pairs.exp() : Tensor()});
  const ByLevel own(forest, terms);
  auto below = own.unary.back();
  std::vector<Tensor> shares;
  for (auto level = forest.levels.size() - 1; level > 0; --level) {
    const auto g = own.pairs[level].defined() ? below.unsqueeze(2) + own.pairs[level] : below.unsqueeze(2);
    const auto mean = (p.pairs[level] * g).sum(1, true);
    const auto given_parent = (p.pairs[level] * (g - mean).square()).sum(1);
    shares.push_back((given_parent * from_parents(forest, level, p.unary[level - 1])).sum({0, 1}));
    below = with_messages(forest, level, own.unary[level - 1], mean.squeeze(1));
  }
  shares.push_back((p.unary[0] * (below - (p.unary[0] * below).sum(1, true)).square()).sum({0, 1}));
  return torch::stack(shares).sum(0);
}

}  // namespace harmonium::detail
