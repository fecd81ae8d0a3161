#include "harmonium/sampled.hpp"

#include <torch/utils.h>

#include "derive/posterior/layered.hpp"
#include "derive/stack.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "model/naming.hpp"
#include "util/random.hpp"

namespace harmonium {
namespace {

using detail::Derivation;
using detail::Layered;

/// `work` with the first layer's derivation and what that takes as visible.
template <typename Work>
auto with_others_given(Derivation& whole, const Tensor& v, const Tensor& h, const Work& work) {
  const auto& model = whole.model();
  detail::require_layer(model, model.visible_layer(), v, "v");
  detail::require_layer(model, model.hidden_layer(), h, "h");
  if (h.size(0) != v.size(0))
    detail::fail("v has {} rows and h has {}; give one h for each v", v.size(0), h.size(0));
  Layered layered(whole);
  return work(layered.derivation(0), layered.view(0).given(v, detail::split_blocks(model.hidden_layer(), h)));
}

}  // namespace

bool is_exact(Model& model) {
  const detail::Inspecting inspecting;
  return std::ranges::none_of(detail::energies_in(model),
                              [](Model* part) { return Derivation(*part).analysis().layers != nullptr; });
}

void require_exact(Model& model) {
  const detail::Inspecting inspecting;
  Derivation(model).require_exact();
}

Inferred infer_hidden(Model& model, const Tensor& v, Generator& generator, const InferenceOptions& options) {
  using detail::fail;
  const torch::NoGradGuard no_gradients;
  Derivation derivation(model);
  const auto& layers = derivation.analysis().layers;
  if (!layers) fail("{} has an exact p(h|v); use hidden_given", detail::title_of(model));
  if (options.method != "auto" && options.method != "mean-field" && options.method != "samples")
    fail("there is no inference '{}'; choose mean-field or samples", options.method);
  if (options.method == "mean-field" && !layers->affine)
    fail("mean field needs discrete hidden units and an energy that is affine in each layer; choose samples");
  if (options.sweeps < 0) fail("the number of sweeps is negative; give 0 for the default");
  auto local = detail::generator_on(v.device(), generator);
  Layered layered(derivation);
  if (options.method == "samples" || !layers->affine) {
    const auto h = detail::join_blocks(layered.draw(v, options.sweeps, local));
    return {h, h};
  }
  const auto q = layered.mean_field(v, options.sweeps);
  return {detail::join_blocks(q.means), detail::join_blocks(layered.sample(q, local))};
}

Tensor partial_free_energy(Model& model, const Tensor& v, const Tensor& h) {
  Derivation whole(model);
  const auto of_view = [](Derivation& first, const Tensor& given) { return first.free_energy(given); };
  return detail::with_base_measure(
      whole.analysis().layers ? with_others_given(whole, v, h, of_view) : whole.free_energy(v),
      model.visible_layer(), v);
}

Tensor partial_score(Model& model, const Tensor& v, const Tensor& h) {
  Derivation whole(model);
  if (!whole.analysis().layers) return whole.score(v);
  return with_others_given(whole, v, h, [&](Derivation& first, const Tensor& given) {
    return first.score(given).narrow(1, 0, v.size(1));
  });
}

ScoreTerms partial_score_terms(Model& model, const Tensor& v, const Tensor& h) {
  Derivation whole(model);
  if (!whole.analysis().layers) return whole.score_terms(v);
  whole.require_smooth(v);
  return with_others_given(
      whole, v, h, [](Derivation& first, const Tensor& given) { return first.unchecked_score_terms(given); });
}

}  // namespace harmonium
