#include <torch/utils.h>

#include "checking/checks.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

struct Slope {
  double value;
  double uncertainty;
};

/// A fourth-order central difference. The uncertainty covers rounding, truncation and a kink at the centre.
Slope finite_difference(const std::function<double(double)>& f, double centre, double step) {
  const double near_up = f(step), near_down = f(-step), far_up = f(2 * step), far_down = f(-2 * step);
  const double near = (near_up - near_down) / (2 * step);
  const double far = (far_up - far_down) / (4 * step);
  const double kink = (near_up + near_down - 2 * centre - (far_up + far_down - 2 * centre) / 4) / step;
  const double rounding = 1e-14 * (1 + std::abs(centre)) / step;
  return {(4 * near - far) / 3, std::abs(near - far) + 1.5 * std::abs(kink) + rounding};
}

struct Trial {
  std::string name;
  double derived;
  Slope measured;
};

}  // namespace

Finding check_gradient(Model& model, Objective& objective, const Batch& batch, Generator& generator) {
  const torch::AutoGradMode enabled(true);
  objective.start(model, batch);
  auto local = generator_on(batch.values.device(), generator);
  const auto draws = objective.draw(model, batch, local);
  const auto loss = objective.evaluate(model, batch, draws).value;
  const auto centre = loss.item<double>();
  if (!std::isfinite(centre)) fail("the loss is {}", centre);

  std::vector<std::string> names;
  std::vector<Tensor> parameters;
  for (const auto& items : {model.named_parameters(), objective.named_parameters()}) {
    for (const auto& item : items) {
      if (!item.value().requires_grad()) continue;
      names.push_back(item.key());
      parameters.push_back(item.value());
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
        const auto value = objective.evaluate(model, batch, draws).value.item<double>();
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
