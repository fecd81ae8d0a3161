#include "derive/analysis.hpp"

#include <torch/utils.h>

#include "derive/probe.hpp"
#include "derive/stand_in.hpp"
#include "model/layer.hpp"
#include "structure/inspect.hpp"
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

std::pair<Tensor, std::vector<Tensor>> sample_rows(const Model& model, int64_t rows) {
  auto generator = make_generator(rows);
  const auto options = model.tensor_options();
  std::vector<Tensor> h;
  for (const auto& block : model.hidden_layer())
    h.push_back(random_states(block.units, rows, options, generator));
  return {random_states(model.visible_layer(), rows, options, generator), h};
}

std::vector<int64_t> buffer_versions(const Model& model) {
  std::vector<int64_t> versions;
  for (const auto& buffer : model.buffers()) versions.push_back(buffer.defined() ? buffer._version() : 0);
  return versions;
}

enum class Nudge : uint8_t { any_sign, away_from_zero, none };

/// Moves every parameter off zero, by too little to saturate a layer.
void nudge(Model& model, Nudge kind) {
  auto generator = make_generator(2);
  for (const auto& parameter : model.parameters()) {
    if (kind == Nudge::none || !parameter.is_floating_point() || parameter.numel() == 0) continue;
    const auto longest = parameter.dim() == 0 ? 1 : std::ranges::max(parameter.sizes());
    const auto noise =
        torch::randn(parameter.sizes(), generator).to(parameter.options()) * (0.3 / std::sqrt(longest));
    parameter.tensor_data().add_(kind == Nudge::any_sign ? noise : noise.copysign(parameter));
  }
}

Families families_of(const std::vector<Fit>& fits) {
  Families families;
  for (const auto& fit : fits) families.push_back(fit.family);
  return families;
}

}  // namespace

Constants constants_of(const Record& record) {
  Constants constants{{}, record.values.front().tensor.options()};
  for (const auto& value : record.values) constants.recorded.push_back(value.tensor);
  return constants;
}

Analysis::Analysis(Model& model) {
  if (model.visible_layer().empty())
    fail("the model has no visible units; declare them with visible() in its constructor");
  const auto type = model.tensor_options().dtype();
  if (type != torch::kFloat && type != torch::kDouble)
    fail("the model holds {} values; use float32 or float64", type.name());

  std::tie(v, h) = sample_rows(model, distinctive_rows(model));
  const auto record = Energy(model, 0).record(v, h);
  random = draws_random_numbers(record);
  rough_operation = detail::rough_operation(record);
  numbers_per_row = detail::numbers_per_row(record, v.size(0));
  fingerprint_ = record.fingerprint;
  outline_ = record.outline;
  probe(model);
  buffer_versions_ = buffer_versions(model);
  try {
    if (obstacle.empty()) plan = make_plan(model, record);
  } catch (const Obstacle& found) {
    obstacle = found.what();
  }
  if (plan) shorten_rows(model, record);
}

/// Making the plan took a distinctive number of rows. Checking it takes two, if they give the same constants.
void Analysis::shorten_rows(Model& model, const Record& record) {
  const auto [two_v, two_h] = sample_rows(model, 2);
  const auto brief = Energy(model, 0).record(two_v, two_h);
  const auto same_shape = [&](size_t slot) {
    return brief.values[slot].tensor.sizes() == record.values[slot].tensor.sizes();
  };
  if (brief.outline != outline_ || !std::ranges::all_of(plan->program.constant_slots(), same_shape)) return;
  v = two_v;
  h = two_h;
  fingerprint_ = brief.fingerprint;
}

void Analysis::probe(Model& model) {
  const torch::NoGradGuard no_gradients;
  const Energy energy(model, 0);
  for (const auto type : {torch::kDouble, v.scalar_type()}) {
    for (const auto kind : {Nudge::any_sign, Nudge::away_from_zero, Nudge::none}) {
      const StandIn stand_in(model, type);
      nudge(model, kind);
      Probe tests(energy);
      if (!tests.finite()) continue;
      tests.require_separate_rows();
      hidden = tests.fit_hidden();
      try {
        visible = tests.fit_visible();
      } catch (const Error& error) {
        visible_obstacle = error.what();
      }
      try {
        // The program must also agree with the energy itself, on rows that it was not made from.
        const auto [few_v, few_h] = sample_rows(model, v.size(0));
        const auto record = energy.record(few_v, few_h);
        const auto trial = make_plan(model, record);
        const auto [other_v, other_h] = sample_rows(model, v.size(0) + 1);
        auto constants = constants_of(record);
        Evaluator evaluate(constants, other_v.size(0));
        evaluate.set(trial->v, other_v);
        for (size_t i = 0; i < h.size(); ++i) evaluate.set(trial->h[i], other_h[i]);
        const auto expected = energy(other_v, other_h);
        if (!tests.negligible(evaluate.rows(trial->energy).squeeze(1) - expected, 100 * expected.abs())) {
          obstacle =
              "the energy depends on the number of rows, or on values read outside LibTorch's operations";
        }
      } catch (const Obstacle& found) {
        obstacle = found.what();
      }
      return;
    }
  }
  fail(
      "the energy is not finite at ordinary states of its units; check the parameters for NaN, and that each "
      "block is declared on the support that the energy assumes");
}

std::unique_ptr<const Plan> Analysis::make_plan(const Model& model, const Record& record) const {
  return std::make_unique<const Plan>(record, model.visible_layer(), families_of(visible),
                                      model.hidden_layer(), families_of(hidden));
}

bool Analysis::describes(const Model& model, const Record& record) const {
  // Where only the probes vouch for the conditionals, a buffer that was zero may have hidden a coupling.
  const bool proven = plan && plan->hidden.path && (visible.empty() || plan->visible.path);
  return record.fingerprint == fingerprint_ && (proven || buffer_versions(model) == buffer_versions_);
}

bool Analysis::holds_for(Model& model, int64_t rows) {
  if (!checked_rows_.contains(rows)) {
    const auto [many_v, many_h] = sample_rows(model, rows);
    checked_rows_[rows] = Energy(model, 0).record(many_v, many_h).outline == outline_;
  }
  return checked_rows_.at(rows);
}

}  // namespace harmonium::detail
