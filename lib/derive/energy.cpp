#include "derive/energy.hpp"

#include "model/layer.hpp"
#include "structure/written_out.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
#include "util/random.hpp"

namespace harmonium::detail {

Model& Energy::model() const {
  if (owner_.expired()) fail("the model was destroyed before the backward pass; keep it alive until then");
  return *model_;
}

Tensor Energy::evaluate(const Tensor& v, const std::vector<Tensor>& h) const {
  const WrittenOut written_out;
  auto result = model().energy(v, Hidden(model().hidden_layer(), h));
  if (!result.defined() || result.dim() != 1 || result.size(0) != v.size(0)) {
    fail("the energy of {0} rows has shape {1}, but must be [{0}]; sum over every axis but the first",
         v.size(0), result.sizes().vec());
  }
  if (!result.is_floating_point())
    fail("the energy holds {} values; return it in the type of v", c10::toString(result.scalar_type()));
  return result;
}

Tensor Energy::operator()(const Tensor& v, const std::vector<Tensor>& h) const {
  poll_host();
  const FixedDraws fixed(seed_, v.device());
  if (c10::InferenceMode::is_enabled()) return evaluate(v, h);
  auto blocks = h;
  for (auto& block : blocks) block = ordinary(block);
  return evaluate(ordinary(v), blocks);
}

Record Energy::record(const Tensor& v, const std::vector<Tensor>& h) const {
  auto inputs = h;
  inputs.insert(inputs.begin(), v);
  std::vector<Tensor> state;
  for (const auto& [name, tensor] : named_state(model())) state.push_back(tensor);
  const FixedDraws fixed(seed_, v.device());
  Record result;
  try {
    result = detail::record([&] { return evaluate(v, h); }, inputs, state);
  } catch (const c10::Error& error) {
    fail(
        "the energy fails for v of shape {}: {}. It must accept any number of rows, and each tensor that it "
        "keeps "
        "must be registered, so that it follows the model's type and device",
        v.sizes().vec(), message_of(error));
  }
  for (size_t id = 0; id < inputs.size(); ++id) {
    if (result.values[id].overwritten) fail("the energy changes v or h in place; work on a copy instead");
  }
  return result;
}

}  // namespace harmonium::detail
