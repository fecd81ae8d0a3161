#include "harmonium/flip_losses.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include "kernels/logistic.hpp"
#include "util/autograd.hpp"
#include "util/parallel.hpp"

namespace harmonium::detail {
namespace {

using kernels::LogisticLoss;

/// The derivative of sigmoid is computed as y(1 − y), which has no digits left near y = 1.
Tensor plain_flip_loss(LogisticLoss loss, const Tensor& log_u) {
  return loss == LogisticLoss::logarithmic ? -torch::log_sigmoid(log_u)
                                           : (2 * torch::log_sigmoid(-log_u)).exp();
}

template <typename T>
void fill_flip_losses(LogisticLoss loss, const Tensor& log_u, const Tensor& values, const Tensor& slopes) {
  in_parallel(log_u.numel(), 4 * log_u.numel(), [&](int64_t begin, int64_t end) {
    kernels::logistic_losses(loss, log_u.const_data_ptr<T>() + begin, end - begin,
                             values.data_ptr<T>() + begin, slopes.data_ptr<T>() + begin);
  });
}

struct FlipLoss : torch::autograd::Function<FlipLoss> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& log_u, LogisticLoss loss) {
    auto values = torch::empty_like(log_u);
    const auto slopes = torch::empty_like(log_u);
    const auto fill =
        log_u.scalar_type() == torch::kFloat ? fill_flip_losses<float> : fill_flip_losses<double>;
    fill(loss, log_u, values, slopes);
    context->save_for_backward({log_u, slopes});
    context->saved_data["loss"] = static_cast<int64_t>(loss);
    return values;
  }

  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    if (!torch::GradMode::is_enabled()) return {upstream.front() * saved[1], Tensor()};
    const auto loss = static_cast<LogisticLoss>(context->saved_data["loss"].toInt());
    const auto log_u = variable(saved[0]);
    return {upstream.front() * derivative(plain_flip_loss(loss, log_u), log_u, true), Tensor()};
  }
};

Tensor flip_loss(LogisticLoss loss, const Tensor& log_u) {
  const bool suits_kernel = log_u.is_cpu() && kernels_allowed() &&
                            (log_u.scalar_type() == torch::kFloat || log_u.scalar_type() == torch::kDouble);
  return suits_kernel ? FlipLoss::apply(log_u.contiguous(), loss) : plain_flip_loss(loss, log_u);
}

}  // namespace

Tensor logarithmic_flip_loss(const Tensor& log_u) { return flip_loss(LogisticLoss::logarithmic, log_u); }
Tensor squared_flip_loss(const Tensor& log_u) { return flip_loss(LogisticLoss::squared, log_u); }

}  // namespace harmonium::detail
