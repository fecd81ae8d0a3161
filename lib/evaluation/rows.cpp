#include "evaluation/rows.hpp"

#include <torch/utils.h>

#include "derive/posterior/layered.hpp"
#include "evaluation/holes.hpp"
#include "families/registry.hpp"
#include "harmonium/autoencoder.hpp"
#include "harmonium/derive.hpp"
#include "model/modes.hpp"
#include "rows/chunks.hpp"
#include "samplers/mixture_form.hpp"

namespace harmonium {
namespace detail {

Tensor over_rows(Model& model, const Dataset& data, const std::function<Tensor(const Tensor&)>& function) {
  const torch::NoGradGuard no_gradients;
  const VisibleData rows(model, data);
  const auto rows_at_once = affordable_batch(model, 1000);
  int64_t done = 0;
  return map_rows(data.values, [&](const Tensor& chunk) {
    std::vector<Tensor> parts;
    for (const auto& part : chunk.split(rows_at_once)) {
      parts.push_back(function(rows.batch(done, part.size(0)).values).reshape({part.size(0), -1}).cpu());
      done += part.size(0);
    }
    return torch::cat(parts);
  });
}

Tensor free_energy_or_bound(Model& model, const Tensor& v) {
  Derivation derivation(model);
  auto generator = make_generator(0);
  if (derivation.analysis().layers && Layered(derivation).has_hmc())
    return with_base_measure(annealed_free_energies(model, v, generator), model.visible_layer(), v);
  return with_base_measure(derivation.analysis().layers ? Layered(derivation).free_energy_bound(v, generator)
                                                        : derivation.free_energy(v),
                           model.visible_layer(), v);
}

Decoding::Decoding(Model& of) : model(of) {
  if (!has_mixture_form(model) || !Derivation(model).analysis().visible.empty()) return;
  if (const auto form = mixture_form(model))
    means = component_means(*form, model.visible_layer()).to(model.tensor_options());
}

Tensor Decoding::decoded(const Tensor& h) const { return means.defined() ? h.mm(means) : decode(model, h); }

Tensor Decoding::reconstructed(const Tensor& v) const {
  return means.defined() ? decoded(encode(model, v)) : reconstruct(model, v);
}

Estimate mean_of(const Tensor& per_row, const Tensor& weights) {
  const auto x = per_row.flatten().to(torch::kCPU, torch::kDouble);
  const auto given = weights.defined() ? weights.to(x.options()) : torch::ones_like(x);
  const auto share = given / given.sum();
  const auto mean = share.dot(x);
  const auto n = static_cast<double>(x.size(0));
  return {mean.item<double>(),
          n > 1 ? std::sqrt((share * (x - mean)).square().sum().item<double>() * n / (n - 1)) : NAN};
}

}  // namespace detail

Dataset features(Model& model, const Dataset& data) {
  const detail::Evaluating evaluating(model);
  Dataset result(detail::over_rows(model, data, [&](const Tensor& v) { return encode(model, v); }));
  result.labels = data.labels;
  result.label_names = data.label_names;
  result.weights = data.weights;
  return result;
}

Tensor novelty_scores(Model& model, const Dataset& data) {
  const detail::Evaluating evaluating(model);
  if (detail::has_holes(data)) return detail::free_energies_over_holes(model, data);
  return detail::over_rows(
             model, data,
             [&](const Tensor& v) { return detail::free_energy_or_bound(model, v).to(torch::kDouble); })
      .squeeze(1);
}

}  // namespace harmonium
