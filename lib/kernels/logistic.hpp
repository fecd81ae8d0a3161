#pragma once

#include <cstdint>

// Losses of the probability σ(−x) of a flip, with their slopes in the same pass. T is float or double.
namespace harmonium::kernels {

enum class LogisticLoss : uint8_t {
  logarithmic,  // −log σ(x)
  squared       // σ(−x)²
};

template <typename T>
void logistic_losses(LogisticLoss loss, const T* x, int64_t size, T* values, T* slopes);

}  // namespace harmonium::kernels
