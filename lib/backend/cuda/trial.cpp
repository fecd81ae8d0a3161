#include "backend/cuda/trial.hpp"

#include "util/fail.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

Sizes ragged_sizes(const AxisSet& axes) {
  const std::array<Sizes, 4> by_rank{{{}, {1031}, {37, 301}, {35, 33, 41}}};
  Sizes sizes{1, 1, 1};
  for (size_t axis = 0, next = 0; axis < 3; ++axis) {
    if (axes[axis]) sizes[axis] = by_rank.at(std::ranges::count(axes, true))[next++];
  }
  return sizes;
}

/// An array of a trial, with strides of the kinds that the kernels were printed for.
struct TrialArray {
  TrialArray(const std::array<StrideKind, 3>& kinds, const Sizes& sizes) {
    int64_t next = 1;
    for (size_t axis = 0; axis < 3; ++axis) {
      shape[axis] = kinds[axis] == StrideKind::zero ? 1 : sizes[axis];
      if (kinds[axis] == StrideKind::unit) next = std::max(next, sizes[axis]);
    }
    for (size_t axis = 3; axis-- > 0;) {
      strides[axis] = kinds[axis] == StrideKind::any ? std::exchange(next, next * sizes[axis]) : 1;
      entries += (shape[axis] - 1) * strides[axis];
    }
  }

  Sizes shape{}, strides{};
  int64_t entries = 1;
};

}  // namespace

void verify_region(const RegionForm& form, const std::vector<RegionPass>& passes,
                   const Accelerator::Launch& launch, torch::Device device, const RegionRunner& reference) {
  const auto sizes = ragged_sizes(form.axes);
  const auto type = form.single ? torch::kFloat : torch::kDouble;
  const double rounding = form.single ? 1e-6 : 1e-15;
  // Positive inputs keep logarithms and roots finite, and signed ones reach the other branches.
  for (const bool is_signed : {false, true}) {
    const auto results_of = [&](const RegionRunner& run, torch::Device place, double jitter) {
      auto generator = make_generator(0);
      std::vector<Tensor> arrays;
      for (const auto& kinds : form.strides) {
        const TrialArray array(kinds, sizes);
        const auto uniform = [&](double low, double high) {
          return at::empty({array.entries}, type).uniform_(low, high, generator);
        };
        const auto values =
            std::ssize(arrays) < form.inputs
                ? uniform(is_signed ? -1.25 : 0.25, 1.25).mul_(uniform(-1, 1).mul_(jitter).add_(1))
                : at::full({array.entries}, NAN, type);
        arrays.push_back(values.to(place).as_strided(array.shape, array.strides));
      }
      run(sizes, arrays);
      return std::vector(arrays.begin() + form.inputs, arrays.end());
    };
    const auto by_kernels = [&](const Sizes& extent, const std::vector<Tensor>& arrays) {
      const ForcedThresholds in_parts(is_signed ? std::vector<Threshold>()
                                                : std::vector{Threshold::least_parallel_work});
      launch_region(passes, launch, extent, arrays);
    };
    // Random inputs may come near a pole. How far rounding then moves a result is seen by moving the inputs.
    const auto expected = results_of(reference, torch::kCPU, 0),
               moved = results_of(reference, torch::kCPU, rounding);
    for (size_t i = 0; const auto& result : results_of(by_kernels, device, 0)) {
      const auto finite = expected[i].isfinite() & moved[i].isfinite();
      const auto largest = [&](const Tensor& x) {
        return at::where(finite, x.abs(), 0).max().item<double>();
      };
      const double error = largest(result.cpu() - expected[i]), size = largest(expected[i]);
      if (!(error <= 100 * rounding * std::max(size, 1.0) + 30 * largest(moved[i] - expected[i])))
        fail("on a trial, its kernel missed a result of size {:.3g} by {:.3g}", size, error);
      ++i;
    }
  }
}

}  // namespace harmonium::detail
