#include "ir/ops/project.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/row_sums.hpp"
#include "util/device.hpp"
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
Tensor multiply(const Tensor& x, T low, const Tensor& matrix, bool add_transpose = false) {
  const auto rows = x.size(0), columns = matrix.size(1);
  std::vector<uint32_t> words((x.size(1) + kernels::word_bits - 1) / kernels::word_bits * rows);
  const bool packed = kernels::pack_bits(view_of<T>(x), low, words.data());
  // The Four Russians take one addition for four columns of x, but from tables that stay in the nearest
  // cache.
  const auto ones = packed && low == 0
                        ? kernels::list_ones(words, rows, x.numel() / threshold(Threshold::bits_for_each_one))
                        : kernels::Ones();
  const bool sparse = !ones.starts.empty();
  if (add_transpose && !sparse) return multiply(x, low, matrix).add_(multiply(x, low, matrix.t()));
  if (!packed) return x.mm(matrix);
  auto product = torch::empty({rows, columns}, matrix.options());
  const auto view = view_of<T>(matrix);
  T* out = product.data_ptr<T>();
  in_parallel((columns + kernels::product_block<T> - 1) / kernels::product_block<T>, x.numel() * columns / 16,
              [&](int64_t begin, int64_t end) {
                sparse ? kernels::row_sums(ones, view, add_transpose, begin, end, out)
                       : kernels::bit_product(words.data(), rows, low, view, begin, end, out);
              });
  return product;
}

/// The kernels' tables pay only when many rows and columns share them.
bool suits_kernels(const Tensor& x, const Tensor& matrix) {
  const auto least = threshold(Threshold::least_table_side);
  return has_own_kernels(x.device()) && !x.requires_grad() && x.size(0) >= least && matrix.size(1) >= least &&
         is_dense(x) && is_dense(matrix) && !matrix._is_zerotensor();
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
  return suits_kernels(x, matrix) ? ProjectStates::apply(x, low, matrix) : x.mm(matrix);
}

Tensor project_both_ways(const Tensor& x, double low, const Tensor& matrix) {
  if (!suits_kernels(x, matrix)) return x.mm(matrix).addmm_(x, matrix.t());
  return x.scalar_type() == torch::kFloat ? multiply(x, static_cast<float>(low), matrix, true)
                                          : multiply(x, low, matrix, true);
}

}  // namespace harmonium::detail
