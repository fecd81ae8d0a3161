#include <torch/utils.h>

#include "checking/lints.hpp"
#include "harmonium/measurements.hpp"
#include "harmonium/runs.hpp"
#include "model/modes.hpp"
#include "rows/visible_data.hpp"
#include "samplers/drawing.hpp"
#include "samplers/mixture_form.hpp"
#include "samplers/transition.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"

namespace harmonium {

namespace {

int64_t file_column_of(const Layer& layer, int64_t unit) {
  int64_t column = 0;
  for (const auto& [name, units, offset] : layer)
    column += std::clamp<int64_t>(unit - offset, 0, units.width()) / units.states;
  return column;
}

void require_samples(Model& model, const SampleOptions& options) {
  using namespace detail;
  if (options.count < 1) fail("there must be at least 1 chain, not {}", options.count);
  require_memory(64 * static_cast<double>(options.count) * static_cast<double>(options.sampler.temperatures) *
                     static_cast<double>(width(model.visible_layer()) + width(model.hidden_layer())),
                 fmt::format("running {} chains", options.count), "lower --count");
  ranks::require_one_each(options.count, "chains", "--count");
  if (model.context_width() > 0 && options.start.rows() == 0)
    fail(
        "the model needs its context, which it cannot draw; give rows that hold it as the start, or call "
        "condition_on with the other units as NaN");
  if (const auto fault = options.temper ? improper_density(model) : ""; !fault.empty())
    fail("there are no samples, since {}", fault);
}

}  // namespace

std::optional<SampleOptions> short_chains_of(const std::filesystem::path& run_folder) {
  if (!std::filesystem::is_regular_file(run_folder / "settings.json")) return std::nullopt;
  Options options;
  for (const std::string_view prefix = "objective."; const auto& [name, value] : read_settings(run_folder)) {
    if (name.starts_with(prefix)) options.set(name.substr(prefix.size()), value);
  }
  const double restart = options.number("restart", 0);
  // Chains that never restart are long ones, and the model is then meant as a density.
  if (options.text("sampler", "") != "langevin" || restart == 0) return std::nullopt;
  return SampleOptions{.steps = std::llround(options.number("k") / restart),
                       .sampler = SamplerOptions::from(options),
                       .temper = false};
}

Samples draw_samples(Model& model, const SampleOptions& given, const Observer& observer) {
  using namespace detail;
  auto options = given;
  options.temper = options.temper && options.sampler.method != "langevin";
  const torch::NoGradGuard no_gradients;
  const Evaluating evaluating(model);
  require_samples(model, options);
  auto generator = make_generator(options.seed);
  auto sampler = options.sampler;
  const bool by_sampler = !options.temper || sampler.method != "auto" || sampler.temperatures > 1;
  if (const auto form = by_sampler ? std::nullopt : mixture_form(model)) {
    const auto& layer = model.visible_layer();
    const auto v =
        conditioned(*form, layer, Target::free_row(model).cpu(), options.count, generator).slice(0, 1);
    return {{to_file_columns(layer, v.flatten(0, 1))},
            {.method = "exact"},
            1,
            static_cast<double>(options.count),
            0,
            true};
  }
  sampler.method = sampler.method == "auto" ? quickest_method(model) : sampler_method(model, sampler);
  constexpr int64_t least_chains = 32, typical_states = 1000;
  DrawOptions drawing{.draws = options.count,
                      .chains = options.temper ? std::max(least_chains, options.count) : options.count,
                      .steps = options.steps,
                      .sampler = sampler,
                      .temper = options.temper,
                      .shared = true,
                      .seconds = 300,
                      .repeats = 20,
                      .on_progress = observer.on_progress};
  auto rows = Target::free_row(model);
  if (model.context_width() > 0) {
    rows = VisibleData(model, options.start).draw(options.count, generator);
    rows.slice(1, 0, -model.context_width()).fill_(NAN);
    std::tie(drawing.draws, drawing.chains, drawing.shared) = std::tuple(1, options.temper ? 4 : 1, false);
  } else if (options.start.rows() > 0) {
    drawing.start =
        VisibleData(model, options.start).draw(options.temper ? typical_states : options.count, generator);
  }

  const auto drawn = draw(model, rows, drawing, generator);
  const auto worst = drawn.mixing.r_hat.argmax();
  const Samples samples{{to_file_columns(model.visible_layer(), drawn.draws.flatten(0, 1).cpu()),
                         drawn.step_size,
                         {},
                         drawn.acceptance},
                        sampler,
                        drawn.mixing.r_hat.max().item<double>(),
                        drawn.mixing.effective_size.sum().item<double>(),
                        file_column_of(model.visible_layer(), drawn.mixing.unit.take(worst).item<int64_t>()),
                        drawn.mixed.all().item<bool>() && sampler.method != "langevin",
                        drawn.steps,
                        drawn.annealing_steps};
  if (options.temper && !samples.mixed) {
    fail(
        "the chains have not mixed within the budget: column {} has an R-hat of {:.2f}, and they are worth "
        "{:.0f} "
        "independent draws, so modes may have the wrong weights. {}",
        samples.worst_column, samples.r_hat, samples.effective_sample_size, remedies_for_mixing);
  }
  return samples;
}

}  // namespace harmonium
