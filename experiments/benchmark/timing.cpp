#include "timing.hpp"

#include <c10/core/CPUAllocator.h>
#include <torch/cuda.h>

#include <chrono>
#include <mutex>

namespace harmonium::benchmark {
namespace {

/// Counts the bytes of the tensors that it hands out, for as long as they live.
struct CountingAllocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* data = inner->raw_allocate(bytes);
    const std::lock_guard lock(mutex);
    peak = std::max(peak, live += sizes[data] = static_cast<int64_t>(bytes));
    return {data, data, release, c10::kCPU};
  }
  static void release(void* data) {
    const std::lock_guard lock(mutex);
    live -= std::exchange(sizes[data], 0);
    inner->raw_deallocate(data);
  }
  c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    inner->copy_data(target, source, bytes);
  }

  static inline c10::Allocator* inner = nullptr;
  static inline std::mutex mutex;
  static inline std::map<void*, int64_t> sizes;
  static inline int64_t live = 0;
  static inline int64_t peak = 0;
};

void finish_queued_work() {
  if (device.is_cuda()) torch::cuda::synchronize(device.index());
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
      finish_queued_work();
      const auto start = Clock::now();
      for (int repeat = 0; repeat < repeats; ++repeat) steps[i]();
      finish_queued_work();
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
  static CountingAllocator counting;  // Tensors keep a pointer to their allocator.
  const int64_t before = CountingAllocator::live;
  CountingAllocator::peak = before;
  CountingAllocator::inner = c10::GetCPUAllocator();
  c10::SetCPUAllocator(&counting);
  step();
  c10::SetCPUAllocator(CountingAllocator::inner);
  return static_cast<double>(CountingAllocator::peak - before) / (1 << 20);
}

}  // namespace harmonium::benchmark
