#include "derive/energy_structure.hpp"

#include "analysis/trace.hpp"
#include "capture/inspect.hpp"
#include "derive/analysis.hpp"
#include "derive/posterior/couplings.hpp"
#include "derive/posterior/order.hpp"
#include "derive/posterior/own_statistics.hpp"
#include "derive/refusals.hpp"
#include "derive/stack.hpp"
#include "families/registry.hpp"
#include "ir/ops/traits.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

constexpr unsigned either_layer = Provenance::visible | Provenance::hidden;

bool reads(const Provenance& provenance, const Record::Operation& operation, unsigned sources) {
  return std::ranges::any_of(operands_of(operation),
                             [&](size_t id) { return provenance.follows(id, sources); });
}

/// Whether the shape of the result follows from the contents of an operand that follows v or h.
bool shaped_by_data(const Provenance& provenance, const Record::Operation& operation) {
  if (has(operation, Trait::one_hot))
    return operation.number("num_classes") < 0 && reads(provenance, operation, either_layer);
  if (has(operation, Trait::masks)) {
    return std::ranges::any_of(operation.inputs[1], [&](size_t id) {
      return provenance.follows(id, either_layer) &&
             provenance.record().values[id].tensor.dtype() == torch::kBool;
    });
  }
  return operation.handle.hasTag(at::Tag::dynamic_output_shape) && reads(provenance, operation, either_layer);
}

void require_values_stay_in_tensors(const Provenance& provenance) {
  for (const auto& operation : provenance.record().operations) {
    const bool number = reads_out_a_number(operation) && reads(provenance, operation, either_layer);
    if (!number && !shaped_by_data(provenance, operation)) continue;
    fail(
        "the energy mixes rows: '{}' turns values of v or h into {}, which all rows of a batch then share. "
        "Keep "
        "them in tensors: reduce each row by itself, as in amax(1, true), and choose with torch::where",
        spoken_name(operation), number ? "a C++ number" : "a shape");
  }
}

/// Whether autograd may see something other than the recorded operations on the way from these sources.
bool hides_derivatives(const Provenance& provenance, unsigned sources) {
  const auto& record = provenance.record();
  const auto needed = needed_operations(record);
  for (size_t i = 0; i < needed.size(); ++i) {
    const auto& operation = record.operations[i];
    const bool hides = !operation.tracks_gradient || has(operation, Trait::detaches) ||
                       (has(operation, Trait::rereads) && operation.inputs.front().size() == 1);
    if (needed[i] && hides && reads(provenance, operation, sources)) return true;
  }
  return false;
}

/// The terms that a family's statistics are made of, as those of block 0.
std::set<Term> terms_of(const Family& family) {
  const auto x = torch::ones({2, 1}, torch::kDouble);
  const auto sum = record([&] { return torch::cat(family.statistics(x), 1).sum(1); }, {x}, {});
  std::set<Term> terms;
  for (const auto& [term, origin] :
       trace_units(Provenance(sum, sum), 0, {{"x", {family.support(), {1}}}}, Side::visible).terms)
    terms.insert(term);
  return terms;
}

class LayerReader {
 public:
  LayerReader(const UnitTrace& trace, const Layer& layer, Side side, bool opaque, const Record* record)
      : layer_(layer),
        side_(side == Side::hidden ? "hidden" : "visible"),
        trace_(trace),
        opaque_(opaque),
        record_(record) {}

  LayerReading read() {
    reading_.unsettled = opaque_;
    reading_.quadratic =
        std::ranges::all_of(trace_.terms,
                            [](const auto& entry) {
                              const auto& term = entry.first;
                              return !term.other && term.logs == 0 && (term.power == 1 || term.power == 2);
                            }) &&
        std::ranges::min(trace_.degrees) >= 0;
    if (trace_.coupling) reading_.obstacle = describe(*trace_.coupling);
    for (int block = 0; reading_.obstacle.empty() && block < std::ssize(layer_); ++block) add_fits(block);
    if (!reading_.obstacle.empty()) reading_.fits.clear();
    return reading_;
  }

 private:
  std::string describe(const UnitTrace::Coupling& coupling) const {
    return coupled_message(side_, layer_[coupling.first_block], layer_[coupling.second_block],
                           fmt::format(" by '{}'", coupling.operation));
  }

  /// For a block with a potential of its own; null if its statistics cannot be read.
  std::shared_ptr<const Family> own_family(int block) const {
    const auto& units = layer_[block].units;
    if (units.states > 1 || !(is_continuous(units) || is_ordered(units))) return nullptr;
    if (auto family = family_from_energy(*record_, layer_, block)) return family;
    std::set<int64_t> powers;
    for (const auto& [term, origin] : trace_.terms) {
      if (term.block != block) continue;
      if (term.other || term.logs != 0 || term.times_sign || term.power < 1 ||
          term.power != std::round(term.power))
        return nullptr;
      powers.insert(std::llround(term.power));
    }
    return family_of_powers(units, powers);
  }

  void add_fits(int block) {
    const auto& units = layer_[block].units;
    const auto families = families_for(units, side_ == "hidden");
    auto& fits = reading_.fits.emplace_back();
    std::string stray;
    bool vague_fits = false;
    for (const auto& family : families) {
      const auto allowed = terms_of(*family);
      bool fits_all = true, vague = allowed.size() != family->probe_points().size();
      for (const auto& [term, origin] : trace_.terms) {
        if (term.block != block) continue;
        vague = vague || term.other;
        // A function of an angle has been found periodic, and the probes count its harmonics.
        if (is_angle(units)) continue;
        if (allowed.contains({0, term.power, term.logs, term.other, term.times_sign})) continue;
        fits_all = false;
        stray = origin;
      }
      if (!fits_all || (opaque_ && units.discrete())) continue;
      fits.push_back({family});
      // The trace cannot tell one function that is not a power from another.
      reading_.unsettled = reading_.unsettled || vague;
      vague_fits = vague_fits || vague;
    }
    if (units.discrete()) fits.push_back({families.front(), true});
    const bool vouched = !fits.empty() && !vague_fits;
    if (const auto own = record_ != nullptr && !vouched ? own_family(block) : nullptr) fits.push_back({own});
    if (fits.empty())
      reading_.obstacle =
          outside_message(side_, layer_[block], stray.empty() ? "" : fmt::format(", because of '{}'", stray));
  }

  const Layer& layer_;
  std::string side_;
  const UnitTrace& trace_;
  bool opaque_;
  const Record* record_;  // Null unless a block may get a family of its own.
  LayerReading reading_;
};

/// Empty if the coupled hidden units cannot be summed out.
std::optional<LayerReading> exact_reading(const Energy& energy, const Provenance& provenance,
                                          unsigned trusted) {
  const auto& layer = energy.model().hidden_layer();
  const auto tree = find_tree(energy, provenance, trusted);
  auto reading = find_order(provenance, trusted, layer);
  if (!tree) return reading;
  // Few states are quicker to list than to pass along a tree, and have plainer formulas.
  constexpr int64_t few_states = 32;
  if (!reading || reading->order->states > few_states) {
    reading.emplace();
    for (const auto& block : layer)
      reading->fits.push_back({{families_for(block.units, /*hidden=*/true).front()}});
  }
  reading->tree = tree;
  return reading;
}

}  // namespace

LayerReading read_layer(const UnitTrace& trace, const Layer& layer, Side side, bool opaque) {
  return LayerReader(trace, layer, side, opaque, nullptr).read();
}

States sample_states(const Model& model, int64_t rows, uint64_t seed) {
  const Differentiating outside_inference;
  auto generator = make_generator(rows + (seed << 32U));
  const auto options = model.tensor_options();
  std::vector<Tensor> h;
  for (const auto& block : model.hidden_layer())
    h.push_back(random_states(block.units, rows, options, generator));
  return {random_states(model.visible_layer(), rows, options, generator), h};
}

int64_t affordable_batch(Model& model, int64_t most) {
  if (is_stack(model)) {
    for (auto* part : energies_in(model)) most = affordable_batch(*part, most);
    return most;
  }
  constexpr int64_t rows = 7, most_numbers = 1 << 26;
  const Inspecting inspecting;
  auto numbers = naming_model(model, [&] {
    const auto [v, h] = sample_states(model, rows);
    return numbers_per_row(Energy(model, 0).record(v, h), rows);
  });
  // Only an analysis knows how many states coupled units have.
  for (const auto& analysis : ModelCache::of(model)->analyses) {
    if (analysis->order) numbers = std::max(numbers, analysis->numbers_per_row);
  }
  return std::clamp<int64_t>(most_numbers / numbers, 1, most);
}

Record tracked_record(const Energy& energy, int64_t rows, uint64_t seed) {
  const Differentiating enabled;
  const auto [v, h] = sample_states(energy.model(), rows, seed);
  const bool continuous = !uniform_discrete_units(energy.model().visible_layer());
  return energy.record(v.requires_grad_(continuous), h);
}

bool LayerReading::agrees_with(const LayerReading& other) const {
  const auto same = [](const auto& a, const auto& b) { return a && b ? *a == *b : a == b; };
  return same(order, other.order) && same(tree, other.tree) && same(layers, other.layers) &&
         fits == other.fits && quadratic == other.quadratic && unsettled == other.unsettled;
}

EnergyStructure::EnergyStructure(const Energy& energy, int64_t rows) {
  const auto& model = energy.model();
  const auto record = tracked_record(energy, rows);
  const Provenance provenance(record, tracked_record(energy, rows, 1));
  require_values_stay_in_tensors(provenance);
  const auto by_rows = trace_rows(provenance, Provenance::fixed);
  if (!by_rows.mixing.empty()) fail("{}", mixing_message(fmt::format(" by '{}'", by_rows.mixing)));
  reorders_rows = by_rows.reorders;

  // A custom function could compute anything through a raw pointer.
  hides_steps = provenance.has_unseen_writes() ||
                std::ranges::any_of(record.operations, [&](const Record::Operation& operation) {
                  return !operation.tracks_gradient && !operation.outputs.empty() &&
                         record.values[operation.outputs.front()].tensor.requires_grad() &&
                         reads(provenance, operation, either_layer);
                });
  unsettled = hides_steps || !by_rows.complete;
  const auto read_side = [&](Side side, unsigned trusted) {
    const auto& layer = side == Side::hidden ? model.hidden_layer() : model.visible_layer();
    if (layer.empty()) return LayerReading();
    const auto trace = trace_units(provenance, trusted, layer, side);
    const bool opaque =
        unsettled ||
        hides_derivatives(provenance, side == Side::hidden ? Provenance::hidden : Provenance::visible);
    auto reading =
        LayerReader(trace, layer, side, opaque, side == Side::hidden && !opaque ? &record : nullptr).read();
    if (side == Side::visible) return reading;
    if (!trace.coupling) {
      const bool stays = reading.obstacle.empty() || (opaque && !all_units(layer, is_continuous));
      const auto sampled = stays ? reading : find_layers(energy, provenance, trusted, opaque);
      return sampled.layers && !sampled.layers->by_hmc.empty() ? sampled : reading;
    }
    if (opaque) {
      reading.obstacle += ", and a step that the record cannot see into rules out summing or sampling them";
      return reading;
    }
    const auto exact =
        ModelCache::of(model)->force_sampled_path ? std::nullopt : exact_reading(energy, provenance, trusted);
    return exact ? *exact : find_layers(energy, provenance, trusted);
  };
  hidden = read_side(Side::hidden, Provenance::fixed);
  visible = read_side(Side::visible, Provenance::fixed);
  smoothness = read_smoothness(provenance, 0, model);

  // What also holds for any contents need not be read again when a buffer changes.
  rests_on_contents =
      provenance.follows(record.result, Provenance::fixed) &&
      (by_rows.used_fixed_index || !trace_rows(provenance, 0).mixing.empty() ||
       !hidden.agrees_with(read_side(Side::hidden, 0)) || !visible.agrees_with(read_side(Side::visible, 0)));
}

}  // namespace harmonium::detail
