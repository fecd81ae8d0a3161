#include "training/early_stopping.hpp"

namespace harmonium::detail {

bool EarlyStopping::is_due(const std::vector<EpochReport>& history, int64_t step) {
  const auto stage = [](int64_t steps) {
    return std::floor(std::log1p(static_cast<double>(steps) / 100) / std::log(1.25));
  };
  return history.empty() || stage(step) > stage(history.back().step);
}

bool EarlyStopping::improves(const EpochReport& report, const std::vector<EpochReport>& history,
                             int64_t kept) const {
  if (!report.metrics.contains(metric)) return false;
  const auto passes = [&](const EpochReport& other, double margin) {
    return !other.metrics.contains(metric) || report.metrics.at(metric) < other.metrics.at(metric) + margin;
  };
  return passes(history.at(kept), 0) ||
         (slack > 0 && std::ranges::all_of(history, [&](const auto& other) { return passes(other, slack); }));
}

bool EarlyStopping::gives_up(const EpochReport& report, const EpochReport& best) const {
  constexpr int64_t least_wait = 1000;
  return stops && report.metrics.contains(metric) &&
         report.step - best.step > std::max(best.step, least_wait);
}

}  // namespace harmonium::detail
