#include "structure/rules/project_squares.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/squares.hpp"
#include "util/arithmetic.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

template <typename T>
kernels::SquaresProblem<T> squares_problem(const Tensor& x, const Tensor& matrix) {
  return {matrix.size(0), matrix.size(1), x.const_data_ptr<T>(), matrix.const_data_ptr<T>()};
}

template <typename T>
Tensor sum_squares(const Tensor& x, const Tensor& matrix) {
  const auto problem = squares_problem<T>(x, matrix);
  auto y = torch::empty({1, problem.columns}, x.options());
  in_parallel(problem.columns, matrix.numel() / 4, [&](int64_t begin, int64_t end) {
    kernels::weighted_squares(problem, begin, end, y.template data_ptr<T>());
  });
  return y;
}

template <typename T>
std::vector<Tensor> pull_back_squares(const Tensor& x, const Tensor& matrix, const Tensor& by_y) {
  const auto problem = squares_problem<T>(x, matrix);
  const auto by_x = torch::empty_like(x), by_matrix = torch::empty_like(matrix);
  in_parallel(problem.rows, matrix.numel() / 4, [&](int64_t begin, int64_t end) {
    kernels::weighted_squares_backward(problem, by_y.const_data_ptr<T>(), begin, end, by_x.data_ptr<T>(),
                                       by_matrix.data_ptr<T>());
  });
  return {by_x, by_matrix};
}

struct ProjectSquares : torch::autograd::Function<ProjectSquares> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& matrix) {
    context->save_for_backward({x, matrix});
    return x.scalar_type() == torch::kFloat ? sum_squares<float>(x, matrix) : sum_squares<double>(x, matrix);
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    const auto &x = saved[0], &matrix = saved[1], &by_y = upstream.front();
    if (torch::GradMode::is_enabled() || by_y._is_zerotensor())
      return {by_y.mm(squared(matrix).t()), 2 * x.t() * by_y * matrix};
    const auto pull_back =
        x.scalar_type() == torch::kFloat ? pull_back_squares<float> : pull_back_squares<double>;
    return pull_back(x, matrix, by_y.contiguous());
  }
};

}  // namespace

Tensor project_squares(const Tensor& x, const Tensor& matrix) {
  const bool suits_kernel = matrix.is_cpu() && kernels_allowed() && matrix.is_contiguous() &&
                            x.dtype() == matrix.dtype() && !matrix._is_zerotensor() && !x._is_zerotensor();
  return suits_kernel ? ProjectSquares::apply(x.contiguous(), matrix) : x.mm(squared(matrix));
}

}  // namespace harmonium::detail
