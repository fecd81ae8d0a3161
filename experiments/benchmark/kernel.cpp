#include "kernels/targets.hpp"

#include <ATen/Parallel.h>
#include <hwy/targets.h>

#include "families/flip_sums.hpp"
#include "fma_peak.hpp"
#include "tables.hpp"
#include "util/autograd.hpp"

namespace harmonium::benchmark {

void print_kernel(const std::string& filter) {
  if (std::string("flip kernel").find(filter) == std::string::npos) return;
  const auto u = (3 * torch::randn({batch, 500})).requires_grad_();
  const auto W = (0.3 * torch::randn({784, 500})).requires_grad_();
  const auto signs = 1 - 2 * random_bits(batch, 784);
  const auto sums = detail::softplus_flip_sums(u, W, signs);
  const auto elements = static_cast<double>(batch * W.numel());
  // Multiplications and fused multiply-adds for each element, which the same units execute.
  constexpr double forward_operations = 2, backward_operations = 3.5;

  Table table({"Flip kernel, 784 × 500", "Threads", "FMA peak, GFLOP/s", "Forward ms", "Of peak",
               "Backward ms", "Of peak"});
  const auto available = hwy::SupportedAndGeneratedTargets();
  std::vector targets{available.front()};
  if (available.front() != HWY_AVX2 && std::ranges::count(available, HWY_AVX2) > 0)
    targets.push_back(HWY_AVX2);
  for (const auto target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    const double peak_operations = run_multiply_adds();
    std::vector<Step> steps;
    for (const int threads : {1, 2}) {
      const auto add = [&](const Step& step) {
        steps.emplace_back([threads, step] {
          at::set_num_threads(threads);
          step();
        });
      };
      add([threads] { at::parallel_for(0, threads, 1, [](int64_t, int64_t) { run_multiply_adds(); }); });
      add([&] { detail::softplus_flip_sums(u, W, signs); });
      add([&] { detail::derivatives(sums, {u, W}, false); });
    }
    const auto times = race(steps);
    for (const int threads : {1, 2}) {
      const double* ms = &times[3 * static_cast<size_t>(threads - 1)];
      const double peak = threads * peak_operations / ms[0];
      table.row({hwy::TargetName(target), std::to_string(threads), fmt::format("{:.0f}", 2e-6 * peak),
                 fmt::format("{:.2f}", ms[1]),
                 fmt::format("{:.0f}%", 100 * forward_operations * elements / ms[1] / peak),
                 fmt::format("{:.2f}", ms[2]),
                 fmt::format("{:.0f}%", 100 * backward_operations * elements / ms[2] / peak)});
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  at::set_num_threads(2);
}

}  // namespace harmonium::benchmark
