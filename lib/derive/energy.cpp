#include "derive/energy.hpp"

#include <ATen/Context.h>

#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// Given a seed, sets the default generator to it, and puts the generator back afterwards.
class FixedDraws {
 public:
  FixedDraws(std::optional<uint64_t> seed, torch::Device device) {
    if (!seed) return;
    generator_ = at::globalContext().defaultGenerator(device);
    state_ = generator_.get_state();
    generator_.set_current_seed(*seed);
  }
  FixedDraws(const FixedDraws&) = delete;
  FixedDraws& operator=(const FixedDraws&) = delete;
  ~FixedDraws() {
    if (state_.defined()) generator_.set_state(state_);
  }

 private:
  Generator generator_;
  Tensor state_;
};

}  // namespace

Model& Energy::model() const {
  if (owner_.expired()) fail("the model was destroyed before the backward pass; keep it alive until then");
  return *model_;
}

Tensor Energy::evaluate(const Tensor& v, const std::vector<Tensor>& h) const {
  auto result = model().energy(v, Hidden(model().hidden_layer(), h));
  if (!result.defined() || result.dim() != 1 || result.size(0) != v.size(0)) {
    fail("the energy of {0} rows has shape {1}, but must be [{0}]; sum over every axis but the first",
         v.size(0), result.sizes().vec());
  }
  return result;
}

Tensor Energy::operator()(const Tensor& v, const std::vector<Tensor>& h) const {
  const FixedDraws fixed(seed_, v.device());
  return evaluate(v, h);
}

Record Energy::record(const Tensor& v, const std::vector<Tensor>& h) const {
  auto inputs = h;
  inputs.insert(inputs.begin(), v);
  std::vector<Tensor> state;
  for (const auto& [name, tensor] : named_state(model())) state.push_back(tensor);
  const FixedDraws fixed(seed_, v.device());
  auto result = detail::record([&] { return evaluate(v, h); }, inputs, state);
  for (size_t id = 0; id < inputs.size(); ++id) {
    if (result.values[id].overwritten) fail("the energy changes v or h in place; work on a copy instead");
  }
  return result;
}

}  // namespace harmonium::detail
