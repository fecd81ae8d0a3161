#include "derive/standing_record.hpp"

#include <c10/util/ScopeExit.h>

#include "derive/energy.hpp"
#include "model/cache.hpp"

namespace harmonium::detail {
namespace {

/// The entry of a virtual function in the object's table. In the Itanium ABI of GCC and Clang, a pointer to
/// such a member starts with the entry's offset, plus 1 on x86.
template <typename Member>
const void* implementation(const Model& model, Member member) {
  const auto offset = std::bit_cast<std::array<uintptr_t, 2>>(member)[0];
  return (*reinterpret_cast<const void* const* const*>(&model))[offset / sizeof(void*)];
}

/// `penalty`, and `constrain`.
std::pair<bool, bool> overridden_hooks(const Model& model) {
  if (const auto& has_hooks = ModelCache::of(model)->has_hooks) return has_hooks();
  struct Plain : Model {
    Tensor energy(const Tensor& v, const Hidden& /*h*/) override { return v; }
  };
  static const Plain plain;
  return {implementation(model, &Model::penalty) != implementation(plain, &Model::penalty),
          implementation(model, &Model::constrain) != implementation(plain, &Model::constrain)};
}

}  // namespace

void StandingRecord::renew(Model& model, const std::shared_ptr<Analysis>& its_analysis,
                           const Record& record) {
  const auto is_parameter = [&](size_t slot) {
    return record.values[slot].origin == Record::Origin::state &&
           record.values[slot].number != Record::Number::varying;
  };
  if (std::exchange(analysis, nullptr) != its_analysis) unused_traces_ = 0;
  trace_.reset();
  constants = {};
  const auto& plan = its_analysis->plan;
  if (!plan || its_analysis->structure.rests_on_contents || !ModelCache::of(model)->updated_buffers.empty() ||
      !std::ranges::all_of(plan->program->constant_slots(), is_parameter) ||
      std::ranges::any_of(record.operations,
                          [](const Record::Operation& step) { return step.outputs.empty(); }))
    return;
  analysis = its_analysis;
  constants = {plan->program, std::vector<Tensor>(record.values.size()), analysis->v.options()};
  for (const auto slot : plan->program->constant_slots())
    constants.recorded[slot] = record.values[slot].tensor;
  // An energy that turns out to differ runs once more, and so might update a buffer once too often.
  constexpr int most_unused = 3;
  if (unused_traces_ == most_unused || !model.buffers().empty()) return;
  ++unused_traces_;
  auto rows = analysis->h;
  rows.push_back(analysis->v);
  trace_ = CallTrace::of([&] { return Energy(model, 0)(analysis->v, analysis->h); }, rows);
}

bool StandingRecord::still_holds(Model& model) {
  const auto& cache = *ModelCache::of(model);
  if (!analysis || cache.analyses.empty() || cache.analyses.front() != analysis ||
      analysis->thresholds != forced_planning_thresholds())
    return false;
  if (cache.unchanged) return true;
  if (!trace_ || !model.tensor_options().type_equal(constants.options) ||
      !trace_->is_repeated_by([&] { return Energy(model, 0)(analysis->v, analysis->h); }))
    return false;
  unused_traces_ = 0;
  return true;
}

QuietSteps::QuietSteps(Model& model) : model_(model) {
  std::tie(penalises_, constrains_) = overridden_hooks(model);
}

bool QuietSteps::model_is_as_before() {
  std::vector<std::pair<const void*, bool>> tensors;
  for (const auto& x : model_.parameters()) tensors.emplace_back(x.const_data_ptr(), x.requires_grad());
  const auto& standing = ModelCache::of(model_)->standing;
  return std::exchange(tensors_, tensors) == tensors && standing && standing->still_holds(model_);
}

void QuietSteps::during(const std::function<void()>& step) {
  auto& unchanged = ModelCache::of(model_)->unchanged;
  const auto end = c10::make_scope_exit([&] { unchanged = false; });
  unchanged = std::exchange(quiet_, !model_has_hooks());
  step();
}

}  // namespace harmonium::detail
