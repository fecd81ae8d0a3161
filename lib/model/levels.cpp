#include "model/levels.hpp"

#include <torch/utils.h>

#include "model/cache.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr auto level_buffer = "noise_range";
enum LevelEntry : uint8_t { lowest, highest, present, lowest_is_open, highest_is_open, spans_levels };

Tensor level_state(const Model& model) {
  require_levels(model);
  return model.named_buffers(false)[level_buffer];
}

bool has_discrete_noise(const Model& model) { return model.visible_layer().front().units.discrete(); }

/// The lowest level leaves the data's finest structure as it is. That is the least deviation, in any
/// direction, of a row's neighbours. The highest level drowns the distance from any row to the mean.
NoiseLevels levels_of_real_rows(const Tensor& x) {
  const auto centred = x - x.mean(0);
  const auto spread = centred.square().mean().sqrt().item<double>();
  if (!(spread > 0) || !std::isfinite(spread)) return {0.01, 10};
  constexpr int64_t anchors = 256;
  const auto count = std::min(x.size(0), x.size(1) > 32 ? 64 : std::max<int64_t>(32, x.size(0) / 20));
  const auto distances = torch::cdist(centred.slice(0, 0, x.size(0), x.size(0) / anchors + 1), centred);
  std::vector<Tensor> deviations;
  for (const auto& near : std::get<1>(distances.topk(count, 1, /*largest=*/false)).unbind()) {
    const auto local = centred.index_select(0, near);
    const auto last = std::min(x.size(1), (count + 1) / 2) - 1;
    deviations.push_back(torch::linalg_svdvals(local - local.mean(0))[last] / std::sqrt(count));
  }
  const auto finest = torch::stack(deviations).quantile(0.1).item<double>();
  return {std::clamp(finest / 2, 0.002 * spread, 0.05 * spread),
          std::max(4 * spread, 1.5 * centred.norm(2, 1).quantile(0.999).item<double>())};
}

/// At the lowest level a tenth of the rows have a new draw. At the highest, no row can be told from noise.
NoiseLevels levels_of_discrete_units(const Layer& layer) {
  double units = 0;
  for (const auto& block : layer) units += static_cast<double>(block.units.count());
  return {std::min(0.01, 0.1 / units), std::max(0.9, 1 - 0.5 / std::sqrt(units))};
}

}  // namespace

Tensor new_level_state(const NoiseLevels& range) {
  const auto [low, high] = range;
  if (low < 0 || high < 0 || !std::isfinite(low + high) || (high > 0 && low >= high))
    fail("the levels of noise run from {} to {}; give 0 < lowest < highest, or 0 for the data to choose", low,
         high);
  // Until there are data, these suit real and discrete units alike.
  const double first = low > 0 ? low : std::min(0.01, high > 0 ? high / 100 : 1);
  const double last = high > 0 ? high : first < 0.9 ? 0.9 : 100 * first;
  return torch::tensor({first, last, first, low > 0 ? 0.0 : 1.0, high > 0 ? 0.0 : 1.0, 0.0});
}

void require_levels(const Model& model) {
  if (!model.reads_level())
    fail("the model reads no level of noise; declare noise_levels() in its constructor");
}

void require_units_for_levels(const Model& model) {
  for (const auto& [name, units, offset] : model.modelled_layer()) {
    if (has_discrete_noise(model) ? units.discrete() : is_real(units)) continue;
    fail("a level of noise needs visible units that are all real or all discrete, and block '{}' is {}", name,
         units.support);
  }
}

void fit_levels(Model& model, const Batch& data) {
  const torch::NoGradGuard no_gradients;
  const auto state = level_state(model);
  auto range = model.level_range();
  const bool low_open = state[lowest_is_open].item<double>() > 0;
  const bool high_open = state[highest_is_open].item<double>() > 0;
  if (low_open || high_open) {
    constexpr int64_t most_rows = 5000;
    const auto layer = model.modelled_layer();
    const auto rows = data.values.slice(0, 0, most_rows).slice(1, 0, width(layer)).detach();
    const auto found = has_discrete_noise(model) ? levels_of_discrete_units(layer)
                                                 : levels_of_real_rows(rows.cpu().to(torch::kFloat));
    if (low_open) range.lowest = std::min(found.lowest, high_open ? found.lowest : range.highest / 10);
    if (high_open) range.highest = std::max(found.highest, std::min(2 * range.lowest, range.lowest + 0.01));
    const bool named = !state[present].equal(state[lowest]);
    state[lowest] = range.lowest;
    state[highest] = range.highest;
    state[present] = named ? std::clamp(model.present_level(), range.lowest, range.highest) : range.lowest;
    state.slice(0, lowest_is_open, spans_levels).zero_();
  }
  if (has_discrete_noise(model) && range.highest >= 1)
    fail("the highest level of noise is {}, but for discrete units it is a probability; give one below 1",
         range.highest);
}

bool is_trained_over_levels(const Model& model) {
  return model.reads_level() && level_state(model)[spans_levels].item<double>() > 0;
}

void mark_trained_over_levels(Model& model) {
  if (!is_trained_over_levels(model)) level_state(model)[spans_levels] = 1;
}

Tensor level_coordinates(const Model& model) {
  return level_coordinate(model, level_state(model).slice(0, 0, present + 1));
}

Tensor level_coordinate(const Model& model, const Tensor& levels) {
  return has_discrete_noise(model) ? levels.logit() : 2 * levels.log();
}

Tensor level_at(const Model& model, const Tensor& coordinates) {
  return has_discrete_noise(model) ? coordinates.sigmoid() : (0.5 * coordinates).exp();
}

}  // namespace detail

void Model::noise_levels(const NoiseLevels& range) {
  register_buffer(detail::level_buffer, detail::new_level_state(range));
}

bool Model::reads_level() const { return named_buffers(false).contains(detail::level_buffer); }

Tensor Model::level_of(const Tensor& v) const {
  if (cache_->levels.defined()) return cache_->levels;
  return detail::level_state(*this).narrow(0, detail::present, 1).expand({v.size(0), 1});
}

NoiseLevels Model::level_range() const {
  const auto state = detail::level_state(*this);
  return {state[detail::lowest].item<double>(), state[detail::highest].item<double>()};
}

double Model::present_level() const { return detail::level_state(*this)[detail::present].item<double>(); }

void Model::set_level(double level) {
  const auto [low, high] = level_range();
  constexpr double rounding = 1e-3;  // The ends are printed with four digits.
  if (std::isnan(level) || level < low * (1 - rounding) || level > high * (1 + rounding))
    detail::fail("the level of noise is {}, outside the model's range; give one from {:.4g} to {:.4g}", level,
                 low, high);
  const torch::NoGradGuard no_gradients;
  detail::level_state(*this)[detail::present] = std::clamp(level, low, high);
}

}  // namespace harmonium
