#include <torch/utils.h>

#include "checking/checks.hpp"
#include "checking/finite_difference.hpp"
#include "derive/derivation.hpp"
#include "model/layer.hpp"
#include "model/modes.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

struct Trial {
  std::string name;
  double derived;
  MeasuredSlope measured;
};

}  // namespace

void compare_when_forced(const std::vector<Threshold>& forced, const std::function<Tensor()>& loss,
                         const NamedTensors& parameters, Finding& finding) {
  std::vector<Tensor> tensors;
  for (const auto& [name, parameter] : parameters) tensors.push_back(parameter);
  const auto with_gradients = [&](const std::vector<Threshold>& which) {
    const ForcedThresholds forcing(which);
    const auto value = loss();
    auto all = derivatives(value, tensors, false);
    all.push_back(value);
    std::ranges::transform(all, all.begin(), as_real);
    return all;
  };
  const auto expected = with_gradients({});
  std::vector<Tensor> actual;
  try {
    actual = with_gradients(forced);
  } catch (const Error& error) {
    // An objective may take higher derivatives, which it then does only on batches that need no chunks.
    if (std::string_view(error.what()).find("first derivatives only") == std::string_view::npos) throw;
    return;
  }
  double scale = 1;
  for (const auto& x : expected) scale = std::max(scale, x.numel() > 0 ? x.abs().max().item<double>() : 0);
  finding.compare("the loss, as large sizes compute it", actual.back(), expected.back(), scale);
  for (size_t i = 0; const auto& [name, parameter] : parameters) {
    if (parameter.numel() > 0)
      finding.compare(name + ", as large sizes compute it", actual[i], expected[i], scale);
    ++i;
  }
}

Finding check_gradient(Model& model, Objective& objective, const Batch& batch, Generator& generator) {
  const Differentiating enabled;
  objective.start(model, batch);
  // What an energy writes to its buffers, as spectral normalisation does, is a constant to autograd.
  std::optional<Evaluating> evaluating;
  if (updates_buffers(model)) evaluating.emplace(model);
  auto local = generator_on(batch.values.device(), generator);
  const auto draws = objective.draw(model, batch, local);
  const auto evaluate = [&] {
    const FixedDraws same_noise(0);  // for an energy that draws its own
    return objective.evaluate(model, batch, draws).value;
  };
  const auto loss = evaluate();
  const auto centre = loss.item<double>();
  if (!std::isfinite(centre)) fail("the loss is {}", centre);

  std::vector<std::string> names;
  std::vector<Tensor> parameters;
  for (const auto& items : {distinct_parameters(model), distinct_parameters(objective)}) {
    for (const auto& [name, parameter] : items) {
      if (!parameter.requires_grad()) continue;
      names.push_back(name);
      parameters.push_back(parameter);
    }
  }
  const auto gradients = derivatives(loss, parameters, false);

  const torch::NoGradGuard no_gradients;
  std::vector<Trial> trials;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto start = parameters[i].clone();
    const auto along = [&](const std::string& name, const Tensor& direction) {
      const auto moved = [&](double distance) {
        parameters[i].copy_(start.add(direction, distance));
        const auto value = evaluate().item<double>();
        parameters[i].copy_(start);
        return value;
      };
      trials.push_back(
          {name, (gradients[i] * direction).sum().item<double>(), finite_difference(moved, centre, 2e-5)});
    };
    constexpr int64_t most_entries = 24;
    const auto count = start.numel();
    const auto entries = torch::randperm(count, generator);
    for (int64_t n = 0; n < std::min(count, most_entries); ++n) {
      const auto entry = entries[n].item<int64_t>();
      along(entry_name(names[i], start.sizes(), entry),
            (torch::arange(count) == entry).view(start.sizes()).to(start.options()));
    }
    if (count <= most_entries) continue;
    // One random direction reaches the entries that were not tried alone.
    along(names[i] + " along a random direction",
          torch::randn(start.sizes(), local, start.options()) / std::sqrt(count));
  }

  double scale = 1e-6;
  for (const auto& trial : trials) scale = std::max(scale, std::abs(trial.measured.value));
  Finding finding;
  const auto scalar = [](double value) { return torch::full({}, value, torch::kDouble); };
  for (const auto& [name, derived, measured] : trials) {
    finding.compare(name, scalar(derived), scalar(measured.value), scale, scalar(measured.uncertainty));
  }
  NamedTensors by_name;
  for (size_t i = 0; i < names.size(); ++i) by_name.emplace(names[i], parameters[i]);
  const Differentiating again;
  compare_when_forced(thresholds_of(ThresholdEntry::Regime::large, /*planning=*/false), evaluate, by_name,
                      finding);
  const bool blind = std::ranges::all_of(
      trials, [&](const Trial& trial) { return trial.measured.uncertainty > 1e-2 * scale; });
  if (blind && finding.error < 1e-9) finding.skipped = "finite differences cannot resolve this gradient";
  return finding;
}

}  // namespace harmonium::detail
