#include "derive/flips/tree_flip_sums.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/tree_flip.hpp"
#include "util/thresholds.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {
namespace {

/// `in` holds the tensors of the kernel's problem, in its order.
kernels::TreeFlips tree_problem(const std::vector<Tensor>& in) {
  const auto values = [&](size_t i) { return in[i].const_data_ptr<double>(); };
  const auto integers = [&](size_t i) { return in[i].const_data_ptr<int64_t>(); };
  return {in[4].size(1), in[4].size(0), in[0].size(1), values(0),   values(1),  values(2),
          values(3),     values(4),     integers(5),   integers(6), integers(7)};
}

struct TreeFlipSums : torch::autograd::Function<TreeFlipSums> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& marginals,
                        const Tensor& conditionals, const Tensor& slopes, const Tensor& signs,
                        const Subtrees::ByOwner& copies) {
    const auto rises = slopes.exp();
    const std::vector in{marginals, conditionals,  rises,          rises.reciprocal(),
                         signs,     copies.starts, copies.parents, copies.tables};
    context->save_for_backward(in);
    auto masses = torch::empty_like(signs);
    kernels::tree_flip_forward(tree_problem(in), masses.data_ptr<double>());
    return masses.log_();
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    require_first_order("flip_differences");
    const auto in = context->get_saved_variables();
    std::vector gradients{torch::zeros_like(in[0]), torch::zeros_like(in[1]), torch::zeros_like(in[2]),
                          Tensor(), Tensor()};
    const auto given = upstream.front().contiguous();
    kernels::tree_flip_backward(tree_problem(in), given.const_data_ptr<double>(),
                                gradients[0].data_ptr<double>(), gradients[1].data_ptr<double>(),
                                gradients[2].data_ptr<double>());
    return gradients;
  }
};

}  // namespace

Tensor tree_flip_sums(const Subtrees& subtrees, const Potentials& marginals, const Tensor& slopes,
                      const Tensor& steps) {
  const auto& copies = subtrees.by_owner;
  const auto scaled = slopes.index_select(0, copies.places).to(torch::kDouble) * steps.abs().max();
  const auto totals =
      torch::constant_pad_nd(scaled.detach().abs().amax(1).cumsum(0), {1, 0}).take(copies.starts).diff();
  if (threshold(Threshold::largest_direct_weight) == 0 ||
      !(totals.max().item<double>() <= kernels::largest_tree_change))
    return {};
  const auto rows = steps.size(1);
  const auto padded = [&](const Tensor& x) {
    return torch::constant_pad_nd(x, {0, -rows & (kernels::tree_flip_rows - 1)})
        .to(torch::kDouble)
        .contiguous();
  };
  const auto conditionals =
      subtrees.forest.edges() > 0 ? marginals.pairs : marginals.pairs.detach().slice(0, 0, 0);
  return TreeFlipSums::apply(padded(marginals.unary).exp(), padded(conditionals).exp(), scaled.contiguous(),
                             padded(steps.sign()), copies)
      .narrow(1, 0, rows)
      .to(steps.dtype());
}

}  // namespace harmonium::detail
