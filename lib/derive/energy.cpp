#include "derive/energy.hpp"

#include "capture/decompositions.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/host.hpp"
#include "util/random.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

std::vector<Tensor> as_arguments(const Tensor& v, std::vector<Tensor> h) {
  h.insert(h.begin(), v);
  return h;
}

bool is_among(const std::vector<Tensor>& tensors, const Tensor& wanted) {
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) { return tensor.is_same(wanted); });
}

}  // namespace

Model& Energy::model() const {
  if (owner_.expired()) fail("the model was destroyed before the backward pass; keep it alive until then");
  return *model_;
}

Tensor Energy::evaluate(const Tensor& v, const std::vector<Tensor>& h) const {
  const ForwardPass pass;
  for (const auto& buffer : ModelCache::of(model())->updated_buffers) pass.rewind(buffer);
  const Decompositions decompositions;
  // The energy may call another model, whose steps a record must then be able to see into.
  const ForcedThresholds without_pointers({Threshold::use_kernels});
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
  if (substitute_) return substitute_(as_arguments(v, h));
  poll_host();
  const FixedDraws fixed(seed_);
  if (c10::InferenceMode::is_enabled()) return evaluate(v, h);
  auto blocks = h;
  for (auto& block : blocks) block = ordinary(block);
  return evaluate(ordinary(v), blocks);
}

TensorFunction Energy::function() const {
  return [self = *this](const std::vector<Tensor>& x) { return self(x.front(), {x.begin() + 1, x.end()}); };
}

Energy Energy::through(TensorFunction substitute) const {
  auto other = *this;
  other.substitute_ = std::move(substitute);
  return other;
}

Record Energy::record(const Tensor& v, const std::vector<Tensor>& h) const {
  const ForwardPass pass;
  auto& updated = ModelCache::of(model())->updated_buffers;
  std::vector<Tensor> state, written;
  for (const auto& [name, tensor] : named_state(model())) state.push_back(tensor);
  const auto before_write = [&](const Tensor& target) {
    for (const auto& buffer : model().buffers()) {
      if (!buffer.is_alias_of(target) || is_among(updated, buffer) || is_among(written, buffer)) continue;
      pass.note(buffer);
      written.push_back(buffer);
    }
  };
  const auto run = [&] {
    const FixedDraws fixed(seed_);
    try {
      return detail::record([&] { return evaluate(v, h); }, as_arguments(v, h), state, before_write,
                            ModelCache::of(model())->varying_numbers);
    } catch (const c10::Error& error) {
      for (const auto& buffer : written) pass.rewind(buffer);
      if (is_out_of_memory(error)) throw;
      fail(
          "the energy fails for v of shape {}: {}. It must accept any number of rows, and each tensor that "
          "it "
          "keeps must be registered, so that it follows the model's type and device",
          v.sizes().vec(), message_of(error));
    }
  };
  auto result = run();
  if (const auto first = std::exchange(written, {}); !first.empty()) {
    // A buffer that is not written a second time is a cache, and must stay filled.
    run();
    for (const auto& buffer : first)
      is_among(written, buffer) ? updated.push_back(buffer) : pass.forget(buffer);
    result = run();
  }
  for (size_t id = 0; id <= h.size(); ++id) {
    if (result.values[id].overwritten) fail("the energy changes v or h in place; work on a copy instead");
  }
  return result;
}

}  // namespace harmonium::detail
