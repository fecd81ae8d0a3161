#include "families/flip_sums.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/flip.hpp"
#include "util/autograd.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;

template <typename T>
kernels::FlipProblem<T> problem_of(const Tensor& u, const Tensor& W, const Tensor& signs) {
  return {u.size(0),
          W.size(0),
          W.size(1),
          u.data_ptr<T>(),
          W.data_ptr<T>(),
          signs.data_ptr<T>(),
          threshold(Threshold::largest_direct_weight) == 0};
}

template <typename T>
Tensor forward_pass(const Tensor& u, const Tensor& W, const Tensor& signs) {
  const auto problem = problem_of<T>(u, W, signs);
  const auto work = signs.numel() * problem.hidden;
  const auto table = torch::empty({problem.rows, kernels::probability_row_size(problem)}, u.options());
  auto sums = torch::empty_like(signs);
  T* table_data = table.template data_ptr<T>();
  T* sum_data = sums.template data_ptr<T>();
  in_parallel(problem.rows, u.numel(), [&](int64_t begin, int64_t end) {
    kernels::flip_probabilities(problem, begin, end, table_data);
  });
  in_parallel_sharing(kernels::forward_tasks(problem), 4, work, [&](int64_t begin, int64_t end) {
    kernels::flip_forward(problem, table_data, begin, end, sum_data);
  });
  return sums;
}

template <typename T>
std::vector<Tensor> backward_pass(const Tensor& u, const Tensor& W, const Tensor& signs,
                                  const Tensor& upstream, std::optional<double> low) {
  const auto problem = problem_of<T>(u, W, signs);
  const auto by_u = torch::empty_like(u);
  const auto by_W = torch::empty_like(W);
  const auto tiles = (problem.rows + kernels::tile_rows - 1) / kernels::tile_rows;
  const auto seeds =
      std::make_unique_for_overwrite<kernels::FlipSeeds<T>[]>(tiles * kernels::unit_pairs(problem));
  const auto [least, most] = upstream.aminmax();
  const T largest =
      std::max({most.template item<T>(), -least.template item<T>(), std::numeric_limits<T>::min()});
  const T* upstream_data = upstream.data_ptr<T>();
  T* u_data = by_u.template data_ptr<T>();
  T* W_data = by_W.template data_ptr<T>();
  in_parallel(kernels::unit_pairs(problem), signs.numel(), [&](int64_t begin, int64_t end) {
    kernels::flip_seeds(problem, upstream_data, largest, begin, end, seeds.get());
  });
  const auto row_sums = upstream.sum(1);
  const kernels::FlipUpstream<T> sorted{seeds.get(), largest, row_sums.const_data_ptr<T>()};
  in_parallel_sharing(kernels::backward_tasks(problem), 1, signs.numel() * problem.hidden,
                      [&](int64_t begin, int64_t end) {
                        kernels::flip_backward<T>(problem, sorted, low, begin, end, u_data, W_data);
                      });
  return {by_u, by_W, Tensor(), Tensor()};
}

struct FlipSums : torch::autograd::Function<FlipSums> {
  static Tensor forward(AutogradContext* context, const Tensor& u, const Tensor& W, const Tensor& signs,
                        std::optional<double> low) {
    context->save_for_backward({u, W, signs});
    context->saved_data["low"] = low;
    return u.scalar_type() == torch::kFloat ? forward_pass<float>(u, W, signs)
                                            : forward_pass<double>(u, W, signs);
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    require_first_order("flip_differences");
    const auto saved = context->get_saved_variables();
    const auto pass = saved[0].scalar_type() == torch::kFloat ? backward_pass<float> : backward_pass<double>;
    return pass(saved[0], saved[1], saved[2], upstream.front().contiguous(),
                context->saved_data["low"].toOptional<double>());
  }
};

}  // namespace

Tensor softplus_flip_sums(const Tensor& u, const Tensor& W, const Tensor& signs,
                          std::optional<double> untracked_low) {
  return FlipSums::apply(u.contiguous(), W.contiguous(), signs.detach().contiguous(), untracked_low);
}

}  // namespace harmonium::detail
