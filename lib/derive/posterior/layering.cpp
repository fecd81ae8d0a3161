#include "derive/posterior/layering.hpp"

#include <numeric>

#include "derive/posterior/couplings.hpp"
#include "derive/posterior/order.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

constexpr int64_t most_layers = 512;
/// Colouring a block takes a row for each of its units.
constexpr int64_t most_coloured_units = 4096;

class LayerFinder {
 public:
  LayerFinder(const Energy& energy, const Provenance& provenance, unsigned trusted)
      : energy_(energy), hidden_(energy.model().hidden_layer()), provenance_(provenance), trusted_(trusted) {}

  LayerReading find(bool opaque) const {
    if (opaque) {
      std::vector<size_t> all(hidden_.size());
      std::iota(all.begin(), all.end(), 0);
      return in_layers(all);
    }
    auto by_gibbs = in_layers({});
    std::vector<size_t> by_hmc;
    for (size_t block = 0; !by_gibbs.layers && block < hidden_.size(); ++block) {
      if (is_continuous(hidden_[block].units) && !has_conditional(block)) by_hmc.push_back(block);
    }
    return by_hmc.empty() ? by_gibbs : in_layers(by_hmc);
  }

 private:
  /// Whether the block's units are independent given all others, and in a family.
  bool has_conditional(size_t block) const {
    Layering::Columns columns(hidden_.size());
    columns[block] = index_range(0, hidden_[block].units.width());
    return read_layer(trace_of(columns), hidden_, Side::hidden, false).obstacle.empty();
  }

  LayerReading in_layers(const std::vector<size_t>& by_hmc) const {
    Layering layering{{}, by_hmc.empty(), by_hmc};
    LayerReading reading;
    for (const auto block : outwards()) {
      if (std::ranges::count(by_hmc, block) > 0) continue;
      for (const auto& part : independent_parts(block)) place(layering, block, part);
      if (std::ssize(layering.layers) <= most_layers) continue;
      reading.obstacle = fmt::format(
          "hidden block '{}' is coupled so densely that block Gibbs sampling would need more than {} layers",
          hidden_[block].name, most_layers);
      return reading;
    }
    reading.fits.resize(hidden_.size());
    for (const auto& columns : layering.layers) {
      auto trace = trace_of(columns);
      // Ordered levels are summed out under any potential, which the layer's own analysis reads.
      std::erase_if(trace.terms, [&](const auto& entry) {
        return entry.first.block < std::ssize(hidden_) && is_ordered(hidden_[entry.first.block].units);
      });
      auto own = read_layer(trace, hidden_, Side::hidden, false);
      if (!own.obstacle.empty()) return own;
      for (size_t block = 0; block < hidden_.size(); ++block) {
        if (columns[block].empty()) continue;
        reading.fits[block] = own.fits[block];
        layering.affine =
            layering.affine && hidden_[block].units.discrete() && !own.fits[block].front().by_differences;
      }
    }
    if (layering.layers.empty()) layering.layers.emplace_back(hidden_.size());
    // The plan of p(v|h) wants a family for each block, though it makes no conditional of these.
    for (const auto block : by_hmc)
      reading.fits[block] = {{families_for(hidden_[block].units, /*hidden=*/true).front()}};
    reading.layers = std::make_shared<const Layering>(layering);
    return reading;
  }

  /// Follows these units alone.
  UnitTrace trace_of(const Layering::Columns& columns) const {
    Index labels(width(hidden_), -1);
    for (size_t block = 0; block < hidden_.size(); ++block) {
      const auto& [name, units, offset] = hidden_[block];
      for (const auto column : columns[block])
        labels[offset + column] = offset + column - column % units.states;
    }
    return trace_hidden(provenance_, trusted_, hidden_, labels);
  }

  bool independent(size_t block, const Index& part) const {
    Layering::Columns columns(hidden_.size());
    columns[block] = part;
    return !trace_of(columns).coupling;
  }

  /// Whether a term joins a block to another one, or to v if there is no other.
  bool meet(size_t block, std::optional<size_t> other) const {
    Index labels(width(hidden_), -1);
    for (const auto& [name, units, offset] : {hidden_[block], hidden_[other.value_or(block)]})
      std::fill_n(labels.begin() + offset, units.width(), offset);
    return trace_hidden(provenance_, trusted_, hidden_, labels, /*with_visible=*/!other).coupling.has_value();
  }

  /// The blocks by their distance from v, so that a chain of them falls into two layers.
  std::vector<size_t> outwards() const {
    std::vector<size_t> order;
    const auto add = [&](const auto& wanted) {
      for (size_t block = 0; block < hidden_.size(); ++block) {
        if (std::ranges::count(order, block) == 0 && wanted(block)) order.push_back(block);
      }
    };
    add([&](size_t block) { return meet(block, std::nullopt); });
    for (size_t visited = 0; visited < order.size();)  // The order grows meanwhile.
      add([&, next = order[visited++]](size_t block) { return meet(block, next); });
    add([](size_t /*block*/) { return true; });
    return order;
  }

  /// A greedy colouring of the couplings that a trial shows, which is only a proposal.
  std::vector<Index> colours(size_t block) const {
    const auto& units = hidden_[block].units;
    int64_t first = 0;
    for (size_t earlier = 0; earlier < block; ++earlier) first += hidden_[earlier].units.count();
    const auto seen = seen_couplings(energy_, first, units.count()).narrow(1, first, units.count());
    const auto coupled = seen | seen.t();
    std::vector<Index> parts;
    auto taken = torch::zeros({units.count(), units.count()}, torch::kBool);  // [unit, colour]
    for (int64_t unit = 0; unit < units.count(); ++unit) {
      const auto colour = taken[unit].to(torch::kByte).argmin().item<int64_t>();
      taken.select(1, colour).logical_or_(coupled[unit]);
      parts.resize(std::max<size_t>(parts.size(), colour + 1));
      std::ranges::copy(index_range(unit * units.states, units.states), std::back_inserter(parts[colour]));
    }
    return parts;
  }

  std::vector<Index> independent_parts(size_t block) const {
    const auto& units = hidden_[block].units;
    const auto all = index_range(0, units.width());
    if (independent(block, all)) return std::vector<Index>{all};
    std::vector<Index> parts;
    for (const auto& colour :
         units.count() <= most_coloured_units ? colours(block) : std::vector<Index>{all}) {
      if (std::ssize(parts) > most_layers) break;
      const auto step = std::ssize(colour) == units.states || independent(block, colour) ? std::ssize(colour)
                                                                                         : units.states;
      for (auto first = colour.begin(); first != colour.end() && std::ssize(parts) <= most_layers;
           first += step)
        parts.emplace_back(first, first + step);
    }
    return parts;
  }

  /// In the first layer that holds nothing which meets the block.
  void place(Layering& layering, size_t block, const Index& part) const {
    const auto has_room = [&](const Layering::Columns& columns) {
      if (!columns[block].empty()) return false;
      for (size_t other = 0; other < hidden_.size(); ++other) {
        if (!columns[other].empty() && meet(block, other)) return false;
      }
      return true;
    };
    const auto found = std::ranges::find_if(layering.layers, has_room);
    (found == layering.layers.end() ? layering.layers.emplace_back(hidden_.size()) : *found)[block] = part;
  }

  const Energy& energy_;
  const Layer& hidden_;
  const Provenance& provenance_;
  unsigned trusted_;
};

}  // namespace

std::string Layering::describe(const Layer& hidden) const {
  constexpr size_t most_named = 4;
  std::vector<std::string> steps;
  for (size_t k = 0; k < std::min(layers.size(), most_named); ++k) {
    std::vector<std::string> names;
    for (size_t block = 0; block < hidden.size(); ++block) {
      const auto count = std::ssize(layers[k][block]) / hidden[block].units.states;
      if (count == 0) continue;
      names.push_back(fmt::format("{}'{}'",
                                  count < hidden[block].units.count() ? fmt::format("{} of ", count) : "",
                                  hidden[block].name));
    }
    if (!names.empty()) steps.push_back(fmt::to_string(fmt::join(names, " and ")));
  }
  if (layers.size() > most_named) steps.push_back(fmt::format("{} more", layers.size() - most_named));
  for (const auto block : by_hmc) steps.push_back(fmt::format("'{}' by HMC", hidden[block].name));
  return fmt::to_string(fmt::join(steps, ", then "));
}

LayerReading find_layers(const Energy& energy, const Provenance& provenance, unsigned trusted, bool opaque) {
  return LayerFinder(energy, provenance, trusted).find(opaque);
}

}  // namespace harmonium::detail
