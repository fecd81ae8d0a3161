#include "training/early_stopping.hpp"

namespace harmonium::detail {

bool EarlyStopping::is_due(const std::vector<EpochReport>& history, int64_t step) {
  const auto stage = [](int64_t steps) {
    return std::floor(std::log1p(static_cast<double>(steps) / 100) / std::log(1.25));
  };
  return history.empty() || stage(step) > stage(history.back().step);
}

bool EarlyStopping::improves(const EpochReport& report, const EpochReport& best) const {
  return report.metrics.contains(metric) &&
         (!best.metrics.contains(metric) || report.metrics.at(metric) < best.metrics.at(metric));
}

bool EarlyStopping::gives_up(const EpochReport& report, const EpochReport& best) const {
  constexpr int64_t least_wait = 1000;
  return stops && report.metrics.contains(metric) &&
         report.step - best.step > std::max(best.step, least_wait);
}

}  // namespace harmonium::detail
