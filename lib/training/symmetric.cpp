#include "training/symmetric.hpp"

#include <c10/util/accumulate.h>

#include <atomic>

#include "derive/energy_structure.hpp"
#include "derive/stack.hpp"
#include "kernels/symmetric.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

template <typename T>
bool copy_if_symmetric(const T* square, int64_t side, T* triangle) {
  std::atomic_bool symmetric = true;
  in_parallel(kernels::symmetric_tasks(side), side * side, [&](int64_t begin, int64_t end) {
    if (!kernels::copy_triangle(square, side, begin, end, triangle)) symmetric = false;
  });
  return symmetric;
}

template <typename T>
void mirror(const T* triangle, int64_t side, T* square) {
  in_parallel(kernels::symmetric_tasks(side), side * side, [&](int64_t begin, int64_t end) {
    kernels::mirror_triangle(triangle, side, begin, end, square);
  });
}

}  // namespace

int64_t square_side(const Tensor& x) {
  const auto first = x.sizes().slice(0, x.dim() / 2);
  return x.dim() > 0 && first == x.sizes().slice(x.dim() / 2) ? c10::multiply_integers(first) : 0;
}

Tensor lower_triangle(const Tensor& x) {
  const auto side = square_side(x);
  const bool single = x.scalar_type() == torch::kFloat;
  if (side == 0 || !is_host(x.device()) || !x.is_contiguous() ||
      (!single && x.scalar_type() != torch::kDouble))
    return {};
  const auto triangle = torch::empty({side * (side + 1) / 2}, x.options());
  const bool symmetric =
      single ? copy_if_symmetric(x.const_data_ptr<float>(), side, triangle.data_ptr<float>())
             : copy_if_symmetric(x.const_data_ptr<double>(), side, triangle.data_ptr<double>());
  return symmetric ? triangle : Tensor();
}

void fill_symmetric(const Tensor& square, const Tensor& triangle) {
  square.scalar_type() == torch::kFloat
      ? mirror(triangle.const_data_ptr<float>(), square_side(square), square.data_ptr<float>())
      : mirror(triangle.const_data_ptr<double>(), square_side(square), square.data_ptr<double>());
}

bool couples_pairs(Model& model, const Tensor& parameter) {
  const auto side = square_side(parameter);
  if (side < 2 || is_stack(model)) return false;
  const Differentiating enabled;
  const Inspecting inspecting;
  const AsLeaf unhooked(parameter);
  const auto [v, h] = sample_states(model, 8);
  const auto gradient = derivative(Energy(model)(v, h), parameter, false).reshape({side, side});
  const auto size = gradient.norm().item<double>();
  return size > 0 && (gradient - gradient.t()).norm().item<double>() < 1e-5 * size;
}

}  // namespace harmonium::detail
