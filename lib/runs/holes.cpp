#include "derive/stack.hpp"
#include "harmonium/conditioning.hpp"
#include "harmonium/measurements.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "samplers/mixture_form.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium {

Dataset with_holes_drawn(Model& model, const Dataset& data, uint64_t seed) {
  if (!detail::has_holes(data) || detail::is_stack(model)) return data;
  const auto rows = data.values.isnan().any(1).nonzero().squeeze(1);
  const detail::VisibleData checked(model, data, /*allow_holes=*/true);
  auto generator = detail::generator_for(seed, detail::Stream::measuring);
  auto whole = data;
  whole.values = data.values.clone();
  for (const auto& part : rows.split(1 << 13)) {
    const auto answer = condition_on(
        model, detail::with_free_units(model, Dataset(data.values.index_select(0, part))), generator,
        {.draws = 1,
         .steps = 50,
         .chains = 1,
         .sampler = {.method = detail::has_mixture_form(model) ? "auto" : sampler_method(model)},
         .temper = false});
    whole.values.index_copy_(
        0, part, detail::to_file_columns(model.visible_layer(), answer.draws[0]).to(data.values.options()));
  }
  return whole;
}

Tensor over_holes(Model& model, const Dataset& data, const std::function<Tensor(const Dataset&)>& measure,
                  uint64_t seed) {
  if (!detail::has_holes(data) || detail::is_stack(model)) return measure(data);
  constexpr int64_t draws = 8;
  if (!detail::has_mixture_form(model))
    warn(fmt::format("{} cells are missing, so the results of their rows are means over {} draws for them",
                     data.values.isnan().sum().item<int64_t>(), draws));
  Tensor total;
  for (int64_t draw = 0; draw < draws; ++draw) {
    const auto one = measure(with_holes_drawn(model, data, seed * draws + draw));
    total = total.defined() ? total + one : one;
  }
  return total / draws;
}

}  // namespace harmonium
