#include "derive/flips/quadratic.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "ir/ops/project.hpp"
#include "kernels/symmetric.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/device.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;

template <typename T>
void add_transpose(T* A, int64_t size) {
  in_parallel(kernels::symmetric_tasks(size), size * size,
              [&](int64_t begin, int64_t end) { kernels::add_transpose(A, size, begin, end); });
}

/// A view of the blocks on the diagonal, [units, states, states].
Tensor diagonal_blocks(const Tensor& matrix, int64_t states) {
  return matrix.unflatten(1, {-1, states}).unflatten(0, {-1, states}).diagonal(0, 0, 2).permute({2, 0, 1});
}

struct Expand : torch::autograd::Function<Expand> {
  static std::vector<Tensor> forward(AutogradContext* context, const Tensor& v, const Tensor& Q, double low,
                                     int64_t states) {
    context->save_for_backward({v});
    context->saved_data["low"] = low;
    return {project_both_ways(v, low, Q),
            diagonal_blocks(Q, states).clone(torch::MemoryFormat::Contiguous).flatten(0, 1)};
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    require_first_order("flip_differences");
    const auto v = context->get_saved_variables().front();
    auto gradient = project_states(v.t(), context->saved_data["low"].toDouble(), upstream[0].contiguous());
    if (!is_host(gradient.device())) {
      gradient = (gradient + gradient.t()).contiguous();
    } else if (gradient.scalar_type() == torch::kFloat) {
      add_transpose(gradient.data_ptr<float>(), gradient.size(0));
    } else {
      add_transpose(gradient.data_ptr<double>(), gradient.size(0));
    }
    const auto states = upstream[1].size(1);
    diagonal_blocks(gradient, states).add_(upstream[1].unflatten(0, {-1, states}));
    return {Tensor(), gradient, Tensor(), Tensor()};
  }
};

}  // namespace

QuadraticExpansion expand_quadratic(const Tensor& v, const Units& units, const Tensor& Q) {
  const auto parts =
      Expand::apply(v.detach(), Q.is_contiguous() ? Q : Q.t().contiguous(), low_state(units), units.states);
  return {parts[0], parts[1]};
}

}  // namespace harmonium::detail
