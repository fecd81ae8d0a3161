#include "util/arithmetic.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

using torch::autograd::AutogradContext;

/// factor·a·b + offset, in one pass.
Tensor scaled_product(double factor, const Tensor& a, const Tensor& b, double offset = 0) {
  return torch::addcmul(torch::scalar_tensor(offset, a.options()), a, b, factor);
}

Tensor scaled_quotient(double factor, const Tensor& a, const Tensor& b) {
  return torch::addcdiv(torch::scalar_tensor(0, a.options()), a, b, factor);
}

struct Square : torch::autograd::Function<Square> {
  static Tensor forward(AutogradContext* context, const Tensor& x, double factor, double offset) {
    context->save_for_backward({x});
    context->saved_data["factor"] = factor;
    return scaled_product(factor, x, x, offset);
  }
  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    const double factor = context->saved_data["factor"].toDouble();
    return {scaled_product(2 * factor, upstream.front(), context->get_saved_variables().front()), Tensor(),
            Tensor()};
  }
};

struct Quotient : torch::autograd::Function<Quotient> {
  static Tensor forward(AutogradContext* context, const Tensor& numerator, const Tensor& denominator,
                        double factor) {
    auto result = scaled_quotient(factor, numerator, denominator);
    context->saved_data["factor"] = factor;
    context->save_for_backward({denominator, result});
    return result;
  }
  // Autograd sums each gradient over the axes that were broadcast.
  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    const double factor = context->saved_data["factor"].toDouble();
    const auto by_numerator = scaled_quotient(factor, upstream.front(), saved[0]);
    return {by_numerator, scaled_product(-1 / factor, by_numerator, saved[1]), Tensor()};
  }
};

bool tracked(const Tensor& x) {
  return torch::GradMode::is_enabled() && x.requires_grad() && kernels_allowed();
}

}  // namespace

Tensor squared(const Tensor& x, double factor, double offset) {
  return tracked(x) ? Square::apply(x, factor, offset) : scaled_product(factor, x, x, offset);
}

Tensor quotient(double factor, const Tensor& numerator, const Tensor& denominator) {
  return tracked(denominator) ? Quotient::apply(numerator, denominator, factor)
                              : scaled_quotient(factor, numerator, denominator);
}

}  // namespace harmonium::detail
