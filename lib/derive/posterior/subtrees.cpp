#include "derive/posterior/subtrees.hpp"

#include "util/device.hpp"
#include "util/thresholds.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {

struct Subtrees::Copies {
  Copies(const HiddenTree& tree, Reach& reach, const Expr& unary, const Expr& pairs) : whole(tree.forest) {
    constexpr int64_t most_entries = 1 << 26;
    auto sets = reach.of({unary}, tree.states);
    std::ranges::copy(reach.of({pairs}, tree.states * tree.states), std::back_inserter(sets));
    colouring = reach.colouring(sets);
    // By visible unit: the places whose unary table it reaches, and after those the edges.
    std::vector<Index> reached(colouring.colour_of.size());
    for (int64_t j = 0; j < std::ssize(sets); ++j) {
      for (const auto unit : reach.units_in(sets[j])) reached[unit].push_back(j);
    }
    for (int64_t unit = 0; unit < std::ssize(reached); ++unit) {
      add(unit, reached[unit]);
      if (std::ssize(parents) * tree.states * tree.states > most_entries)
        throw Obstacle("the visible units each reach too many of the hidden units along the tree");
    }
  }

  /// Climbs from the deepest place until one is left in each tree.
  void add(int64_t unit, const Index& reached) {
    std::set<int64_t, std::greater<>> open;
    std::map<int64_t, int64_t> open_in_tree;
    const auto enter = [&](int64_t place) {
      open_in_tree[root_of(place)] += open.insert(place).second ? 1 : 0;
    };
    for (const auto j : reached) {
      const auto place = j < whole.size() ? j : j - whole.edges();
      enter(place);
      if (j >= whole.size()) enter(whole.parents[place]);
    }
    std::multimap<int64_t, int64_t> children;  // The copies that wait for the number of this place's.
    for (; !open.empty(); open.erase(open.begin())) {
      const auto place = *open.begin(), copy = std::ssize(parents), edge = place - whole.roots();
      for (auto [child, end] = children.equal_range(place); child != end; ++child)
        parents[child->second] = copy;
      const auto source = [&](int64_t j, int64_t count, int64_t entry) {
        return std::ranges::binary_search(reached, j) ? colouring.colour_of[unit] * count + entry
                                                      : colouring.count * count;
      };
      parents.push_back(-1);
      owners.push_back(unit);
      originals.push_back(place);
      sources[0].push_back(source(place, whole.size(), place));
      sources[1].push_back(source(whole.size() + edge, whole.edges(), edge));
      if (--open_in_tree[root_of(place)] == 0) continue;
      children.emplace(whole.parents[place], copy);
      enter(whole.parents[place]);
    }
  }

  int64_t root_of(int64_t place) {
    for (auto next = std::ssize(roots); next <= place; ++next)
      roots.push_back(next < whole.roots() ? next : roots[whole.parents[next]]);
    return roots[place];
  }

  const Forest& whole;
  Colouring colouring;
  Index roots, parents, owners, originals;
  std::array<Index, 2> sources;
};

Subtrees::Subtrees(const HiddenTree& tree, Reach& reach, const Expr& unary, const Expr& pairs)
    : Subtrees(Copies(tree, reach, unary, pairs)) {}

Subtrees::Subtrees(const Copies& copies)
    : colouring(copies.colouring),
      forest(copies.parents),
      owners(composed(copies.owners, forest.nodes)),
      originals_(composed(copies.originals, forest.nodes)),
      sources_{composed(copies.sources[0], forest.nodes), Index()} {
  for (auto place = forest.roots(); place < forest.size(); ++place) {
    original_edges_.push_back(originals_[place] - copies.whole.roots());
    sources_[1].push_back(copies.sources[1][forest.nodes[place]]);
  }
  const auto units = torch::tensor(owners), order = units.argsort(/*stable=*/true, 0, false);
  const auto parents = torch::tensor(composed(index_from(order.argsort()), forest.parents));
  const auto tables = torch::tensor(originals_) - copies.whole.roots() * (parents >= 0);
  const auto counts = units.bincount({}, std::ssize(colouring.colour_of));
  by_owner = {order, torch::constant_pad_nd(counts.cumsum(0), {1, 0}), parents.take(order),
              tables.take(order)};
}

Potentials Subtrees::marginals(const Potentials& whole) const {
  const auto device = whole.unary.device();
  return {whole.unary.index_select(0, table_on(originals_, device)),
          forest.edges() > 0 ? whole.pairs.index_select(0, table_on(original_edges_, device)) : Tensor()};
}

Tensor Subtrees::changes(const Tensor& by_colour, bool of_pairs) const {
  const auto all = by_colour.flatten(0, 1);
  return torch::cat({all, torch::zeros_like(all.slice(0, 0, 1))})
      .index_select(0, table_on(sources_.at(of_pairs ? 1 : 0), all.device()));
}

Tensor in_row_chunks(const TensorFunction& function, const std::vector<Tensor>& inputs, size_t with_rows,
                     int64_t numbers_per_row) {
  const auto rows = inputs.front().size(-1);
  const auto chunk = chunk_size(rows, numbers_in_a_chunk(inputs.front().device()) / numbers_per_row);
  if (chunk >= rows) return function(inputs);
  std::vector<std::vector<Tensor>> chunks((rows + chunk - 1) / chunk, inputs);
  for (size_t i = 0; i < with_rows; ++i) {
    for (size_t k = 0;
         const auto& part : inputs[i].size(-1) > 1 ? inputs[i].split(chunk, -1) : std::vector<Tensor>())
      chunks[k++][i] = part;
  }
  std::vector<Tensor> results;
  results.reserve(chunks.size());
  for (const auto& given : chunks) results.push_back(recomputed(function, given));
  return torch::cat(results, -1);
}

}  // namespace harmonium::detail
