#include "derive/analysis.hpp"

#include <torch/utils.h>

#include "capture/inspect.hpp"
#include "derive/domain_form.hpp"
#include "derive/fast.hpp"
#include "derive/parameter_copy.hpp"
#include "derive/posterior/joint.hpp"
#include "derive/posterior/tree_terms.hpp"
#include "derive/probe.hpp"
#include "derive/refusals.hpp"
#include "families/registry.hpp"
#include "ir/lower.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// A prime that divides no size in the model, so that an axis of that length can only be the rows.
int64_t distinctive_rows(const Model& model) {
  std::vector<int64_t> sizes;
  for (const auto& [name, tensor] : named_state(model)) sizes.push_back(std::max<int64_t>(tensor.numel(), 1));
  for (const auto* layer : {&model.visible_layer(), &model.hidden_layer()}) {
    for (const auto& block : *layer) sizes.push_back(block.units.width());
  }
  for (const int64_t prime : {3, 5, 7, 11, 13, 17, 19, 23}) {
    if (std::ranges::none_of(sizes, [&](int64_t size) { return size % prime == 0; })) return prime;
  }
  return 29;
}

/// Reads a model that passes the plainest tests.
EnergyStructure first_structure(Model& model, int64_t rows) {
  if (model.visible_layer().empty())
    fail("the model has no visible units; declare them with visible() in its constructor");
  const auto type = model.tensor_options().dtype();
  if (type != torch::kFloat && type != torch::kDouble)
    fail("the model holds {} values; use float32 or float64", type.name());
  const Energy energy(model, 0);
  const auto [v, h] = sample_states(model, rows);
  energy.record(v, h);  // Refuses a write into v, and lets the energy fill any cache of its own.
  return {energy, rows};
}

Families families_of(const std::vector<Fit>& fits) {
  Families families;
  for (const auto& fit : fits) families.push_back(fit.family);
  return families;
}

/// Whether each constant of two records of different numbers of rows is the same for all rows.
bool constants_ignore_rows(const Record& many, const Record& few) {
  if (many.outline != few.outline || many.numbers != few.numbers) return false;
  const Provenance provenance(many, many);
  for (size_t id = 0; id < many.values.size(); ++id) {
    const auto& value = many.values[id];
    if (provenance.follows(id, Provenance::visible | Provenance::hidden) || value.overwritten ||
        value.shape == few.values[id].shape ||
        without_repeats(value.tensor).sizes() == without_repeats(few.values[id].tensor).sizes())
      continue;
    const auto contents = provenance.contents(id, 0);
    if (!contents.defined() ||
        (contents.numel() > 0 && !contents.eq(contents.flatten()[0]).all().item<bool>()))
      return false;
  }
  return true;
}

}  // namespace

Constants constants_of(const Record& record, std::shared_ptr<const Program> program) {
  Constants constants{std::move(program), {}, record.values.front().tensor.options()};
  constants.recorded.reserve(record.values.size());
  for (const auto& value : record.values) constants.recorded.push_back(value.tensor);
  return constants;
}

Analysis::Analysis(Model& model)
    : visible_layer(model.visible_layer()),
      hidden_layer(model.hidden_layer()),
      distinct_rows(distinctive_rows(model)),
      structure(first_structure(model, distinct_rows)) {
  if (!structure.hidden.obstacle.empty()) refuse_hidden(structure.hidden.obstacle);
  order = structure.hidden.order;
  tree = structure.hidden.tree;
  layers = structure.hidden.layers;
  for (const auto& block : model.visible_layer()) {
    if (is_scored(model, block))
      std::ranges::copy(index_range(block.offset, block.units.width()), std::back_inserter(scored));
  }
  const auto states = sample_states(model, distinct_rows);
  v = states.v;
  h = states.h;
  const auto record = Energy(model, 0).record(v, h);
  random = draws_random_numbers(record);
  numbers_per_row = detail::numbers_per_row(record, distinct_rows);
  fingerprint_ = record.fingerprint;
  outline_ = record.outline;
  numbers_ = record.numbers;
  operations_ = record.operations.size();
  probe(model);
  try {
    if (obstacle.empty()) plan = make_plan(model, record, std::ssize(scored) < v.size(1) ? scored : Index());
  } catch (const Obstacle& found) {
    obstacle = found.what();
  }
  require_periodic(model, plan.get(), probe_type);
  squared_metrics = singular_edges(model, probe_type);
  for (const auto& block : visible_layer) {
    // No point of a region's edge is known, but G² holds for a smooth energy too.
    if (is_region(block.units) &&
        !(structure.smoothness.roughness.empty() && structure.smoothness.poles.empty()))
      squared_metrics.insert(block.offset);
  }
  general_costs_ = general_costs(model, record, hidden, visible, order.get(), tree.get());
  shorten_rows(model, record);
  if (order) numbers_per_row *= order->states * (order->gaussians ? order->gaussians->size : 1);
  if (eliminates()) test_order(model);
  structure.rests_on_contents = structure.rests_on_contents || (plan && plan->program->rests_on_contents);
  if (structure.rests_on_contents) keep_contents(Energy(model, 0).record(v, h));
}

/// Making the plan took a distinctive number of rows. Checking it takes two, if they give the same constants.
void Analysis::shorten_rows(Model& model, const Record& record) {
  const auto two = sample_states(model, 2);
  const auto brief = Energy(model, 0).record(two.v, two.h);
  rows_alike = !random && !structure.reorders_rows && constants_ignore_rows(record, brief);
  const auto same_shape = [&](size_t slot) { return brief.values[slot].shape == record.values[slot].shape; };
  if (!plan || brief.outline != outline_ || brief.numbers != numbers_ ||
      !std::ranges::all_of(plan->program->constant_slots(), same_shape))
    return;
  v = two.v;
  h = two.h;
  fingerprint_ = brief.fingerprint;
}

/// The terms that the order leads to must add up to the energy again.
void Analysis::test_order(Model& model) const {
  const torch::NoGradGuard no_gradients;
  const ScopedParameterCopy parameter_copy(model, probe_type);
  parameter_copy.nudge(Nudge::any_sign, 0.3);
  const Energy energy(model, 0);
  const auto [rows, blocks] = sample_states(model, std::clamp<int64_t>((1 << 20) / numbers_per_row, 2, 32));
  const auto expected = energy(rows, blocks);
  const auto terms = [&, &rows = rows] {
    if (order) return joint_terms(energy, *order, hidden, rows, plan && rows_alike);
    const auto few = sample_states(model, distinct_rows);
    const auto record = energy.record(few.v, few.h);
    const auto own = plan ? make_plan(model, record) : nullptr;
    return own && own->tree_tables().path
               ? FastPath(*this, *own, constants_of(record, own->program)).joint_terms(rows).value()
               : tree_terms(energy, *tree, rows, 1);
  }();
  const auto rebuilt = energy_from(terms, blocks);
  const double tolerance = probe_type == torch::kDouble ? 1e-7 : 1e-2;
  if (expected.isfinite().all().item<bool>() &&
      !((rebuilt - expected).abs() <= tolerance * (1 + expected.abs().max())).all().item<bool>())
    refuse_hidden("the hidden units are coupled in another way than the energy's operations show");
}

Tensor Analysis::energy_from(const JointTerms& terms, const std::vector<Tensor>& blocks) const {
  return order ? detail::energy_from(terms, *order, hidden, blocks)
               : detail::energy_from(terms, *tree, blocks);
}

Tensor Analysis::free_energy_from(const JointTerms& terms) const {
  return order ? Joint(order, hidden, terms).free_energy() : detail::free_energy_from(terms, *tree);
}

Conditionals Analysis::conditionals_from(const JointTerms& terms) const {
  return order ? std::make_shared<Joint>(order, hidden, terms)->conditionals()
               : detail::conditionals_from(terms, tree);
}

void Analysis::keep_contents(const Record& record) {
  for (const auto id : leaves_of(record)) {
    const auto& value = record.values[id];
    const bool read = value.tracked.has_value() || value.origin != Record::Origin::computed;
    if (read && !value.tensor.requires_grad() && !value.overwritten &&
        value.tensor.layout() == torch::kStrided)
      contents_[id] = value.tensor.clone();
  }
}

void Analysis::probe(Model& model) {
  const torch::NoGradGuard no_gradients;
  const Energy energy(model, 0);
  for (const auto type : {torch::kDouble, v.scalar_type()}) {
    for (const auto kind : {Nudge::any_sign, Nudge::away_from_zero, Nudge::none}) {
      const ScopedParameterCopy parameter_copy(model, type);
      parameter_copy.nudge(kind, 0.3);
      Probe tests(energy, numbers_per_row);
      if (!tests.finite()) continue;
      probe_type = type;
      tests.require_separate_rows();
      if (structure.hidden.coupled()) {
        for (const auto& fits : structure.hidden.fits) hidden.push_back(fits.front());
      } else {
        hidden = tests.fit_hidden(structure.hidden.fits);
      }
      visible_obstacle = model.context_width() > 0 ? "the model has context" : structure.visible.obstacle;
      try {
        if (visible_obstacle.empty()) visible = tests.fit_visible(structure.visible.fits);
      } catch (const Error& error) {
        visible_obstacle = error.what();
      }
      test_program(energy, tests);
      return;
    }
  }
  fail(
      "the energy is not finite at ordinary states of its units; check the parameters for NaN, and that each "
      "block is declared on the support that the energy assumes");
}

/// The program must agree with the energy itself, on rows that it was not made from.
void Analysis::test_program(const Energy& energy, const Probe& tests) {
  const auto& model = energy.model();
  try {
    const auto few = sample_states(model, distinct_rows), other = sample_states(model, distinct_rows + 1);
    const auto record = energy.record(few.v, few.h);
    Program program;
    std::vector<Expr> inputs{program.input(few.v.size(1))};
    for (const auto& block : few.h) inputs.push_back(program.input(block.size(1)));
    const auto lowered = lower(program, record, inputs);
    auto constants = constants_of(record, nullptr);
    Evaluator evaluate(constants, other.v.size(0));
    for (size_t i = 0; i < inputs.size(); ++i) evaluate.set(inputs[i], i == 0 ? other.v : other.h[i - 1]);
    const auto expected = energy(other.v, other.h);
    if (!tests.negligible(evaluate.rows(lowered).squeeze(1) - expected, 100 * expected.abs()))
      obstacle = "the energy depends on the number of rows, or on values read outside LibTorch's operations";
    if (structure.hides_steps) obstacle = "the energy has a step that the record cannot see into";
  } catch (const Obstacle& found) {
    obstacle = found.what();
  } catch (const c10::Error& error) {
    if (is_out_of_memory(error)) throw;
    obstacle = "an operation that has no rule is tied to the number of rows";
  }
}

const Costs& Analysis::costs(Quantity quantity) const {
  if (!costs_.contains(quantity)) {
    costs_[quantity] = {general_costs_.at(quantity), plan && (!layers || quantity == Quantity::visible_given)
                                                         ? fast_cost(quantity, *plan)
                                                         : std::nullopt};
  }
  return costs_.at(quantity);
}

std::unique_ptr<const Plan> Analysis::make_plan(const Model& model, const Record& record,
                                                const Index& columns) const {
  return std::make_unique<const Plan>(record, model.visible_layer(), families_of(visible),
                                      model.hidden_layer(), families_of(hidden), order, tree, columns,
                                      width(model.modelled_layer()));
}

bool Analysis::describes(const Record& record) const {
  return record.fingerprint == fingerprint_ && std::ranges::all_of(contents_, [&](const auto& entry) {
           const auto& now = record.values[entry.first].tensor;
           return !now.requires_grad() && now.equal(entry.second);
         });
}

void Analysis::note_changed_numbers(const Record& record, std::vector<bool>& varying) const {
  if (record.operations.size() != operations_ || record.numbers.size() != numbers_.size()) return;
  varying.resize(std::max(varying.size(), numbers_.size()));
  for (size_t i = 0; i < numbers_.size(); ++i) varying[i] = varying[i] || record.numbers[i] != numbers_[i];
}

bool Analysis::holds_for(const Energy& of_model, int64_t rows) {
  if (const auto known = checked_rows_.find(rows); known != checked_rows_.end()) return known->second;
  const Unrecorded unrecorded;
  const Inspecting inspecting;
  auto& model = of_model.model();
  const Energy energy(model, 0);
  const auto many = sample_states(model, rows);
  const auto record = energy.record(many.v, many.h);
  const bool same = record.outline == outline_ && record.numbers == energy.record(v, h).numbers;
  if (!same || structure.reorders_rows) {
    const EnergyStructure other(energy, rows);
    if (!other.hidden.obstacle.empty()) refuse_hidden(other.hidden.obstacle);
    if (other.hidden.fits != structure.hidden.fits ||
        ((structure.hidden.coupled() || other.hidden.coupled()) &&
         !other.hidden.agrees_with(structure.hidden)) ||
        (!visible.empty() && other.visible.fits != structure.visible.fits) ||
        other.smoothness.roughness != structure.smoothness.roughness) {
      fail(
          "the energy has another form on {} rows than on {}; compute each row's energy the same way in any "
          "batch",
          rows, distinct_rows);
    }
  }
  return checked_rows_[rows] = same;
}

}  // namespace harmonium::detail
