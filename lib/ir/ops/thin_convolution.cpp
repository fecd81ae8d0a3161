#include "ir/ops/thin_convolution.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/thin_convolution.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

/// The factors of the form Σ picture·weight·response. A convolution, its transpose and the gradient of its
/// weights are the form's derivatives by one factor each, so each has the other two for its own derivatives.
enum Factor : uint8_t { by_pictures, by_weights, by_responses };

template <typename T>
Tensor run_thin_kernel(const ThinConvolution& map, int64_t wanted, const Tensor& a, const Tensor& b) {
  const kernels::ThinShape shape{map.columns, map.sources.size(0), map.sources.size(1), map.filters,
                                 map.sources.const_data_ptr<int32_t>()};
  const auto count = (wanted == by_pictures ? b : a).size(0);
  const auto result = a.new_empty(
      {count,
       std::array{shape.columns, shape.filters * shape.taps, shape.places * shape.filters}.at(wanted)});
  const auto kernel =
      std::array{kernels::thin_pictures<T>, kernels::thin_weights<T>, kernels::thin_responses<T>}.at(wanted);
  const T *first = a.const_data_ptr<T>(), *second = b.const_data_ptr<T>();
  T* out = result.template data_ptr<T>();
  in_parallel(count, count * map.sources.numel(),
              [&](int64_t begin, int64_t end) { kernel(shape, first, second, begin, end, out); });
  return wanted == by_weights ? result.sum(0, true) : result;
}

/// `a` and `b` are the two other factors, in order.
struct ThinDerivative : torch::autograd::Function<ThinDerivative> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& a, const Tensor& b,
                        const ThinConvolution& map, int64_t wanted) {
    context->save_for_backward({a, b, map.sources});
    context->saved_data["sizes"] = std::vector{map.columns, map.filters, wanted};
    const auto run = a.scalar_type() == torch::kFloat ? run_thin_kernel<float> : run_thin_kernel<double>;
    // A derivative formula may hand on a zero tensor that has no storage.
    const auto stored = [](const Tensor& x) {
      return x._is_zerotensor() ? torch::zeros_like(x) : x.contiguous();
    };
    return run(map, wanted, stored(a), stored(b));
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    auto factors = context->get_saved_variables();
    const auto sizes = context->saved_data["sizes"].toIntVector();
    const ThinConvolution map{factors.back(), sizes[0], sizes[1]};
    factors.pop_back();
    factors.insert(factors.begin() + sizes[2], upstream.front());
    std::vector<Tensor> gradients(4);
    for (int64_t input = 0; input < 2; ++input) {
      if (!context->needs_input_grad(input)) continue;
      const auto wanted = input < sizes[2] ? input : input + 1;
      auto others = factors;
      others.erase(others.begin() + wanted);
      gradients[input] = apply(others[0], others[1], map, wanted);
    }
    return gradients;
  }
};

}  // namespace

Tensor ThinConvolution::apply(const Tensor& pictures, const Tensor& weights) const {
  return ThinDerivative::apply(pictures, weights, *this, by_responses);
}

Tensor ThinConvolution::apply_transposed(const Tensor& responses, const Tensor& weights) const {
  return ThinDerivative::apply(weights, responses, *this, by_pictures);
}

}  // namespace harmonium::detail
