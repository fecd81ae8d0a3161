#include <torch/csrc/autograd/custom_function.h>

#include "families/flip_sums.hpp"
#include "kernels/local_flip.hpp"
#include "util/autograd.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

/// [columns, rows], with the rows padded by zeros as the kernel needs them.
Tensor rows_last(const Tensor& x) {
  const auto rows = x.size(0), block = kernels::local_flip_rows;
  auto result = x.new_zeros({x.size(1), (rows + block - 1) / block * block});
  result.narrow(1, 0, rows).copy_(x.t());
  return result;
}

/// `in` holds the tensors of the kernel's problem, in its order.
template <typename T>
kernels::LocalFlips<T> local_problem(const std::vector<Tensor>& in) {
  const auto values = [&](size_t i) { return in[i].const_data_ptr<T>(); };
  const auto integers = [&](size_t i) { return in[i].const_data_ptr<int64_t>(); };
  return {in[0].size(1), in[5].size(0), in[2].size(1), in[2].size(0), values(0),   values(1),  values(2),
          values(3),     values(4),     values(5),     integers(6),   integers(7), integers(8)};
}

template <typename T>
Tensor local_forward_pass(const std::vector<Tensor>& in) {
  const auto problem = local_problem<T>(in);
  auto sums = torch::empty_like(in[5]);
  T* out = sums.data_ptr<T>();
  in_parallel(problem.visible, in[2].numel() * problem.rows,
              [&](int64_t begin, int64_t end) { kernels::local_flip_forward(problem, begin, end, out); });
  return sums;
}

template <typename T>
std::pair<Tensor, Tensor> local_backward_pass(const std::vector<Tensor>& in, const Tensor& upstream) {
  const auto problem = local_problem<T>(in);
  const auto by_u = torch::empty_like(in[0]), by_W = torch::empty_like(in[2]);
  const T* given = upstream.const_data_ptr<T>();
  T *u_data = by_u.data_ptr<T>(), *W_data = by_W.data_ptr<T>();
  in_parallel(problem.hidden, in[2].numel() * problem.rows, [&](int64_t begin, int64_t end) {
    kernels::local_flip_backward(problem, given, begin, end, u_data, W_data);
  });
  return {by_u, by_W};
}

struct LocalFlipSums : torch::autograd::Function<LocalFlipSums> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& u, const Tensor& W,
                        const Flips& flips) {
    const auto& [owners, starts, entries] = flips.pattern.value();
    const auto inputs = rows_last(u), rise = W.exp();
    const std::vector in{inputs.sigmoid(),
                         inputs.neg().sigmoid_(),
                         W.detach(),
                         rise,
                         rise.reciprocal(),
                         rows_last(flips.signs),
                         owners,
                         starts,
                         entries};
    context->save_for_backward(in);
    const auto sums =
        u.scalar_type() == torch::kFloat ? local_forward_pass<float>(in) : local_forward_pass<double>(in);
    return sums.narrow(1, 0, u.size(0)).t().contiguous();
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    require_first_order("flip_differences");
    const auto& given = upstream.front();
    const auto pass =
        given.scalar_type() == torch::kFloat ? local_backward_pass<float> : local_backward_pass<double>;
    const auto [by_u, by_W] = pass(context->get_saved_variables(), rows_last(given));
    return {by_u.narrow(1, 0, given.size(0)).t().contiguous(), by_W, Tensor()};
  }
};

}  // namespace

LocalPattern local_pattern(const Tensor& owners, int64_t units) {
  const auto counts = owners.flatten().bincount({}, units + 1).slice(0, 0, units);
  return {owners, torch::constant_pad_nd(counts.cumsum(0), {1, 0}),
          owners.flatten().argsort(/*stable=*/true, 0, false)};
}

Tensor Flips::slope_sums() const {
  if (!pattern) return slopes.sum(1);
  return slopes.new_zeros({signs.size(1) + 1})
      .index_add(0, pattern->owners.flatten(), slopes.flatten())
      .slice(0, 0, -1);
}

Tensor local_softplus_flip_sums(const Tensor& u, const Flips& flips) {
  const auto largest =
      std::min<double>(kernels::largest_local_slope, threshold(Threshold::largest_direct_weight));
  if (!(flips.slopes.detach().abs().max().item<double>() <= largest)) return {};
  return LocalFlipSums::apply(u, flips.slopes.contiguous(), flips);
}

}  // namespace harmonium::detail
