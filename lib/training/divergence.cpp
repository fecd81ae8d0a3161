#include "training/divergence.hpp"

#include "util/fail.hpp"

namespace harmonium::detail {

void DivergenceWatch::during(const std::function<void()>& step) {
  if (!waits_) return step();
  const CheckTiming later(&pending_);
  step();
}

void DivergenceWatch::require_finite(const Tensor& loss) {
  check_value(Extreme::least, loss, [](double value) {
    if (!std::isfinite(value)) fail("the loss is {}", value);
  });
}

void DivergenceWatch::require_no_blow_up() {
  seen_ = true;
  for (const auto& [name, parameter] : parameters_) {
    if (parameter.numel() == 0) continue;
    check_value(Extreme::magnitude, parameter, [this, &name](double now) {
      const auto before = std::exchange(magnitudes_.emplace(name, now).first->second, now);
      if (!(now <= 100 * (1 + before)))
        fail("the size of '{}' went from {:.3g} to {:.3g}", name.substr(name.find('/') + 1), before, now);
    });
  }
}

}  // namespace harmonium::detail
