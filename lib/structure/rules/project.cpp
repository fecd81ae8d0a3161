#include "structure/rules/project.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/bit_product.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;

bool is_dense(const Tensor& x) { return x.is_contiguous() || (x.stride(0) == 1 && x.stride(1) == x.size(0)); }

template <typename T>
kernels::MatrixView<T> view_of(const Tensor& x) {
  return {x.const_data_ptr<T>(), x.size(0), x.size(1), !x.is_contiguous()};
}

template <typename T>
Tensor multiply(const Tensor& x, T low, const Tensor& matrix) {
  const auto rows = x.size(0), columns = matrix.size(1);
  std::vector<uint32_t> words((x.size(1) + kernels::word_bits - 1) / kernels::word_bits * rows);
  if (!kernels::pack_bits(view_of<T>(x), low, words.data())) return x.mm(matrix);
  auto product = torch::empty({rows, columns}, matrix.options());
  const auto view = view_of<T>(matrix);
  T* out = product.data_ptr<T>();
  in_parallel((columns + kernels::product_block<T> - 1) / kernels::product_block<T>, x.numel() * columns / 16,
              [&](int64_t begin, int64_t end) {
                kernels::bit_product(words.data(), rows, low, view, begin, end, out);
              });
  return product;
}

struct ProjectStates : torch::autograd::Function<ProjectStates> {
  static Tensor forward(AutogradContext* context, const Tensor& x, double low, const Tensor& matrix) {
    context->save_for_backward({x});
    context->saved_data["low"] = low;
    context->saved_data["transposed"] = !matrix.is_contiguous();
    return x.scalar_type() == torch::kFloat ? multiply(x, static_cast<float>(low), matrix)
                                            : multiply(x, low, matrix);
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    const auto x = context->get_saved_variables().front();
    // A gradient laid out like its matrix is much quicker to accumulate.
    return {
        Tensor(), Tensor(),
        context->saved_data["transposed"].toBool()
            ? upstream.front().t().mm(x).t()
            : project_states(x.t(), context->saved_data["low"].toDouble(), upstream.front().contiguous())};
  }
};

}  // namespace

Tensor project_states(const Tensor& x, double low, const Tensor& matrix) {
  // The kernel's tables pay only when many rows and columns share them.
  constexpr int64_t least = 24;
  const bool suits = x.is_cpu() && !x.requires_grad() && x.size(0) >= least && matrix.size(1) >= least &&
                     is_dense(x) && is_dense(matrix) && !matrix._is_zerotensor();
  return suits ? ProjectStates::apply(x, low, matrix) : x.mm(matrix);
}

}  // namespace harmonium::detail
