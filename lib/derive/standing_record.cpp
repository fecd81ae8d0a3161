#include "derive/standing_record.hpp"

#include <c10/util/ScopeExit.h>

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

bool overrides_a_hook(const Model& model) {
  if (const auto& has_hooks = ModelCache::of(model)->has_hooks) return has_hooks();
  struct Plain : Model {
    Tensor energy(const Tensor& v, const Hidden& /*h*/) override { return v; }
  };
  static const Plain plain;
  return implementation(model, &Model::constrain) != implementation(plain, &Model::constrain) ||
         implementation(model, &Model::penalty) != implementation(plain, &Model::penalty);
}

}  // namespace

StandingRecord::StandingRecord(Model& model) : model_(model), has_hooks_(overrides_a_hook(model)) {}

void StandingRecord::during(const std::function<void()>& step) {
  auto& standing = ModelCache::of(model_)->standing;
  const auto end = c10::make_scope_exit([&] { standing = nullptr; });
  standing = has_hooks_ ? nullptr : this;
  step();
}

void StandingRecord::offer(const std::shared_ptr<Analysis>& its_analysis, const Record& record) {
  const auto is_parameter = [&](size_t slot) {
    return record.values[slot].origin == Record::Origin::state &&
           record.values[slot].number != Record::Number::varying;
  };
  const auto& plan = its_analysis->plan;
  if (!plan || its_analysis->structure.rests_on_contents ||
      !ModelCache::of(model_)->updated_buffers.empty() ||
      !std::ranges::all_of(plan->program->constant_slots(), is_parameter) ||
      std::ranges::any_of(record.operations,
                          [](const Record::Operation& step) { return step.outputs.empty(); }))
    return;
  analysis = its_analysis;
  constants = constants_of(record, plan->program);
}

}  // namespace harmonium::detail
