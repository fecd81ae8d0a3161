#include "training/runaway.hpp"

#include <fmt/format.h>

namespace harmonium::detail {

Runaway::Runaway(const Metrics& first, const Metrics& now, int64_t width) {
  const auto in_units = [&](double excess, double start) {
    return excess / (static_cast<double>(width) + 10 + std::abs(start));
  };
  const double start = first.at("loss"), loss = now.at("loss");
  size = in_units(loss - start, start);
  description = fmt::format("the loss has risen from {:.3g} to {:.3g}", start, loss);
  if (!now.contains(energy_gap)) return;
  const double gap = now.at(energy_gap);
  if (const auto apart = in_units(std::abs(gap), first.contains(energy_gap) ? first.at(energy_gap) : 0);
      apart > size) {
    size = apart;
    description = fmt::format("the chains' energy lies {:.3g} {} the data's", std::abs(gap),
                              gap > 0 ? "below" : "above");
  }
}

}  // namespace harmonium::detail
