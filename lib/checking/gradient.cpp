#include <torch/utils.h>

#include "checking/checks.hpp"
#include "checking/finite_difference.hpp"
#include "model/layer.hpp"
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

Finding check_gradient(Model& model, Objective& objective, const Batch& batch, Generator& generator) {
  const Differentiating enabled;
  objective.start(model, batch);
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
  const bool blind = std::ranges::all_of(
      trials, [&](const Trial& trial) { return trial.measured.uncertainty > 1e-2 * scale; });
  if (blind && finding.error == 0) finding.skipped = "finite differences cannot resolve this gradient";
  return finding;
}

}  // namespace harmonium::detail
