#include "timing.hpp"

#include <chrono>
#include <cmath>
#include <fstream>
#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace harmonium::benchmark {
namespace {

double status_megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) / 1024;
  }
  return NAN;
}

}  // namespace

std::vector<double> race(const std::vector<Step>& steps) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t least_rounds = 5;
  constexpr int repeats = 3;
  for (const auto& step : steps) step();  // The first includes the analysis.
  const auto deadline = Clock::now() + std::chrono::seconds(5);
  std::vector<std::vector<double>> times(steps.size());
  while (times[0].size() < least_rounds || Clock::now() < deadline) {
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i]();  // brings its weights back into the cache
      const auto start = Clock::now();
      for (int repeat = 0; repeat < repeats; ++repeat) steps[i]();
      times[i].push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count() / repeats);
    }
  }
  std::vector<double> medians;
  for (auto& series : times) {
    std::ranges::sort(series);
    medians.push_back(series[series.size() / 2]);
  }
  return medians;
}

double peak_megabytes(const Step& step) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) return NAN;  // resets the peak
  const double before = status_megabytes("VmRSS:");
  step();
  return status_megabytes("VmHWM:") - before;
}

}  // namespace harmonium::benchmark
