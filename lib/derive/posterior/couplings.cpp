#include "derive/posterior/couplings.hpp"

#include "analysis/trace.hpp"
#include "derive/energy_structure.hpp"
#include "derive/parameter_copy.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// A trial takes a row for each unit.
constexpr int64_t most_tried_units = 4096;
/// The edges' tables together, for one row.
constexpr int64_t most_table_entries = 1 << 24;

using Edges = std::vector<std::pair<int64_t, int64_t>>;

/// The unit of each column, counted through all blocks.
Index units_of_columns(const Layer& layer) {
  Index units;
  for (int64_t unit = 0; const auto& block : layer) {
    for (int64_t i = 0; i < block.units.count(); ++i) units.insert(units.end(), block.units.states, unit++);
  }
  return units;
}

class TreeFinder {
 public:
  TreeFinder(const Energy& energy, const Provenance& provenance, unsigned trusted)
      : energy_(energy),
        provenance_(provenance),
        trusted_(trusted),
        units_(units_of_columns(energy.model().hidden_layer())),
        count_(units_.back() + 1) {}

  std::optional<Forest> find() const {
    const auto joined = trace_of(index_range(0, count_)).joined;
    if (auto forest = Forest::of_edges(count_, {joined.begin(), joined.end()}); forest && holds(*forest))
      return forest;
    // A product with a masked matrix shows a unit together with all of its neighbours.
    auto forest = count_ <= most_tried_units ? by_trial() : std::nullopt;
    return forest && holds(*forest) ? forest : std::nullopt;
  }

 private:
  UnitTrace trace_of(const Index& label_of_unit) const {
    return trace_hidden(provenance_, trusted_, energy_.model().hidden_layer(),
                        composed(label_of_unit, units_));
  }

  /// A few units at a time, since the first few of a dense layer already close a cycle.
  std::optional<Forest> by_trial() const {
    std::set<std::pair<int64_t, int64_t>> edges;
    std::optional<Forest> forest;
    for (int64_t first = 0, rows = 4; first < count_;
         first += rows, rows = std::min<int64_t>(4 * rows, 256)) {
      const auto seen =
          index_from(seen_couplings(energy_, first, std::min(rows, count_ - first)).nonzero().flatten());
      for (size_t i = 0; i < seen.size(); i += 2) {
        if (const auto a = first + seen[i], b = seen[i + 1]; a != b)
          edges.emplace(std::min(a, b), std::max(a, b));
      }
      forest = Forest::of_edges(count_, {edges.begin(), edges.end()});
      if (!forest) break;
    }
    return forest;
  }

  /// Whether no term joins two units that are not neighbours. For each c, a trace follows the depths c and
  /// c + 1 modulo 3, with a parent and its children as one unit. That leaves only siblings, which the traces
  /// of the even and of the odd depths tell apart.
  bool holds(const Forest& forest) const {
    const auto is_uncoupled = [&](const auto& label_at) {
      Index labels;
      for (const auto place : forest.places) labels.push_back(label_at(place, forest.depths[place]));
      return !trace_of(labels).coupling;
    };
    const auto by_families = [&](int64_t c) {
      return is_uncoupled([&](int64_t place, int64_t depth) {
        const auto step = (depth + 3 - c) % 3;
        return step == 2 ? -1 : step == 1 && depth > 0 ? forest.parents[place] : place;
      });
    };
    const auto by_parity = [&](int64_t c) {
      return is_uncoupled([&](int64_t place, int64_t depth) { return depth % 2 == c ? place : -1; });
    };
    return by_parity(0) && by_parity(1) && by_families(0) && by_families(1) && by_families(2);
  }

  const Energy& energy_;
  const Provenance& provenance_;
  unsigned trusted_;
  Index units_;
  int64_t count_;
};

}  // namespace

Tensor seen_couplings(const Energy& energy, int64_t first, int64_t count) {
  auto& model = energy.model();
  const ScopedParameterCopy parameter_copy(model, model.tensor_options().dtype().toScalarType());
  parameter_copy.nudge(Nudge::away_from_zero, 1);
  const Differentiating enabled;
  const auto v = sample_states(model, 1).v;
  const auto columns = units_of_columns(model.hidden_layer());
  const auto units = torch::tensor(columns);
  // Between 0 and 1, no unit switches another's term off. The last row moves none.
  auto generator = make_generator(0);
  const auto noise = torch::rand({2, units.size(0)}, generator);
  auto moved = torch::arange(first, first + count + 1).unsqueeze(1) == units;
  moved[count] = false;
  const auto h = (0.2 + 0.4 * noise[0] + moved * (0.15 + 0.2 * noise[1])).to(v.options()).requires_grad_();
  auto blocks = split_blocks(model.hidden_layer(), h);
  for (auto& block : blocks) block = block.contiguous();
  const auto slopes = derivative(energy(v.repeat({count + 1, 1}), blocks), h, false).cpu();
  const auto seen = (slopes.slice(0, 0, count) - slopes[count]).abs() > 1e-5 * slopes.abs().max();
  return torch::zeros({count, columns.back() + 1}, torch::kInt).index_add_(1, units, seen.to(torch::kInt)) >
         0;
}

std::shared_ptr<const HiddenTree> find_tree(const Energy& energy, const Provenance& provenance,
                                            unsigned trusted) {
  const auto& layer = energy.model().hidden_layer();
  if (!std::ranges::all_of(layer, &Units::discrete, &Block::units)) return nullptr;
  const auto forest = TreeFinder(energy, provenance, trusted).find();
  if (!forest || forest->edges() == 0) return nullptr;
  const auto tree = std::make_shared<const HiddenTree>(layer, *forest);
  return forest->size() * tree->states * tree->states <= most_table_entries ? tree : nullptr;
}

}  // namespace harmonium::detail
