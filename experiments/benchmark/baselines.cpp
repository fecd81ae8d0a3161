#include "baselines.hpp"

#include <torch/utils.h>

namespace harmonium::benchmark {
namespace {

using torch::Tensor;

Tensor weights(int64_t rows, int64_t columns) { return 0.01 * torch::randn({rows, columns}); }
Tensor learned(const Tensor& start) { return start.requires_grad_(); }

// Quicker than torch::bernoulli.
Tensor draw(const Tensor& probabilities) { return torch::rand_like(probabilities).lt_(probabilities); }

}  // namespace

void descend(const Tensor& loss, const std::vector<Tensor>& parameters) {
  loss.backward();
  const torch::NoGradGuard no_gradients;
  for (const auto& parameter : parameters) {
    if (parameter.grad().defined())
      parameter.sub_(std::exchange(parameter.mutable_grad(), {}), learning_rate);
  }
}

Step cd_by_hand(const Tensor& data, int64_t hidden) {
  return [v = data, W = weights(data.size(1), hidden), a = torch::zeros({data.size(1)}),
          b = torch::zeros({hidden})] {
    const double rate = learning_rate / static_cast<double>(v.size(0));
    const auto h = torch::addmm(b, v, W).sigmoid_();
    const auto v1 = draw(torch::addmm(a, draw(h), W.t()).sigmoid_());
    const auto h1 = torch::addmm(b, v1, W).sigmoid_();
    W.addmm_(v.t(), h, 1, rate).addmm_(v1.t(), h1, 1, -rate);
    a.add_((v - v1).sum(0), rate);
    b.add_((h - h1).sum(0), rate);
  };
}

Step grbm_sm_by_hand(const Tensor& data, int64_t hidden) {
  const auto d = data.size(1);
  return [v = data, W = learned(weights(d, hidden)), a = learned(torch::zeros({d})),
          b = learned(torch::zeros({hidden})), log_sigma = learned(torch::zeros({d}))] {
    const auto inverse = (-log_sigma).exp();
    const auto precision = inverse.square();
    const auto h = torch::addmm(b, v * inverse, W).sigmoid();
    const auto slope = torch::addmm((v - a) * inverse, h, W.t(), 1, -1) * inverse;
    const auto variance = (h - h.square()).mean(0).dot(precision.matmul(W.square()));
    descend(0.5 * slope.square().sum() / v.size(0) + variance - precision.sum(), {W, a, b, log_sigma});
  };
}

Step mpot_sm_by_hand(const Tensor& data, int64_t means, int64_t covariances) {
  const auto d = data.size(1);
  return [v = data, W = learned(weights(d, means)), a = learned(torch::zeros({d})),
          b = learned(torch::zeros({means})), C = learned(4 * weights(d, covariances)),
          log_gamma = learned(torch::zeros({covariances}))] {
    const auto u = v.mm(C);
    const auto rate = 1 + 0.5 * u.square();
    const auto scale = log_gamma.exp() / rate;
    const auto pull = scale * u;
    const auto h = torch::addmm(b, v, W).sigmoid();
    const auto slope = torch::addmm(torch::addmm(v - a, pull, C.t()), h, W.t(), 1, -1);
    const auto rest = (pull * u / rate - scale).mean(0).dot(C.square().sum(0)) +
                      (h - h.square()).mean(0).dot(W.square().sum(0));
    descend(0.5 * slope.square().sum() / v.size(0) + rest - v.size(1), {W, a, b, C, log_gamma});
  };
}

}  // namespace harmonium::benchmark
