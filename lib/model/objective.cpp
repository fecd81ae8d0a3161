#include "harmonium/objective.hpp"

#include <torch/utils.h>

#include "model/levels.hpp"
#include "model/modes.hpp"
#include "model/suitability.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"

namespace harmonium {

void Objective::start(Model& model, const Batch& data) {
  if (started_) return;
  detail::require_suitable(*this, model);
  const detail::Differentiating outside_inference;  // The state must serve later calls in any mode.
  const torch::NoGradGuard no_gradients;
  detail::make_state_ordinary(*this);
  const auto options = model.tensor_options();
  for (const auto& tensors : {parameters(), buffers()}) {
    for (const auto& tensor : tensors) {
      tensor.set_data(tensor.is_floating_point() ? tensor.to(options) : tensor.to(options.device()));
    }
  }
  if (model.reads_level()) detail::fit_levels(model, data);
  prepare(model, data);
  if (traits().over_levels) detail::mark_trained_over_levels(model);
  started_ = true;
}

void detail::require_suitable(const Objective& objective, Model& model) {
  const auto supports = objective.traits().supports;
  if (model.context_width() > 0 && !objective.traits().takes_context)
    detail::fail("it would model the context as well, or needs a normaliser for each row's");
  if (objective.traits().over_levels && !model.reads_level())
    detail::fail(
        "it needs an energy that reads the level of noise; declare noise_levels() in the model's "
        "constructor, or give mlp or rbm the option levels=true");
  if (model.reads_level()) detail::require_units_for_levels(model);
  for (const auto& block : model.visible_layer()) {
    if (block.offset >= width(model.modelled_layer())) continue;
    if (!supports.empty() && std::ranges::find(supports, block.units.support) == supports.end()) {
      detail::fail("it needs {} visible units, and block '{}' is {}", fmt::join(supports, " or "), block.name,
                   block.units.support);
    }
  }
  objective.require(model);
}

}  // namespace harmonium
