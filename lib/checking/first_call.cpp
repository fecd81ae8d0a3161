// A loop of one's own has no self-check, so an objective's first call looks for the slips that spoil it in
// silence.
#include "checking/lints.hpp"
#include "derive/forward_pass.hpp"
#include "derive/stack.hpp"
#include "harmonium/objective.hpp"

namespace harmonium {

Loss Objective::operator()(Model& model, const Batch& batch, Generator& generator) {
  const detail::ForwardPass pass;
  start(model, batch);
  if (second_look_ && second_look_(model)) second_look_ = nullptr;
  if (!called_ && !detail::is_stack(model)) {
    const auto fault = detail::improper_density(model);
    second_look_ = detail::refuse_stale_copies(model);
    if (!fault.empty()) warn(fault);
  }
  called_ = true;
  auto local = detail::generator_on(batch.values.device(), generator);
  return evaluate(model, batch, draw(model, batch, local));
}

}  // namespace harmonium
