#include "model/modes.hpp"

#include "model/layer.hpp"
#include "util/autograd.hpp"

namespace harmonium::detail {

Evaluating::Evaluating(Model& model) : modes_{{&model, model.is_training()}} {
  for (const auto& module : model.modules(/*include_self=*/false))
    modes_.emplace_back(module.get(), module->is_training());
  model.eval();
}

Evaluating::~Evaluating() {
  for (const auto& [module, training] : modes_) module->train(training);  // Parents come first.
}

void make_state_ordinary(const torch::nn::Module& module) {
  const Differentiating outside_inference;
  for (const auto& [name, tensor] : named_state(module)) {
    if (!tensor.is_inference()) continue;
    // In place, since the module's members share the tensor.
    auto* implementation = tensor.unsafeGetTensorImpl();
    implementation->shallow_copy_from(tensor.detach().clone().getIntrusivePtr());
    implementation->set_version_counter(c10::VariableVersion(0));
  }
}

}  // namespace harmonium::detail
