#include "architecture_baselines.hpp"

#include <torch/csrc/autograd/autograd.h>

#include "baselines.hpp"

namespace harmonium::benchmark {

using torch::Tensor;

Step foe_sm_by_hand(const Tensor& pictures, int64_t filters, int64_t size) {
  return [v = pictures, W = learned(torch::randn({filters, 1, size, size}, device) / size),
          log_alpha = learned(torch::full({filters, 1, 1}, -3.0, device)),
          a = learned(torch::zeros({1}, device)), log_precision = learned(torch::full({1}, -2.0, device)),
          one = torch::ones({1}, device)] {
    const auto u = torch::conv2d(v, W);
    const auto inverse = torch::addcmul(one, u, u, 0.5).reciprocal();
    const auto scale = log_alpha.exp() * inverse;
    const auto precision = log_precision.exp();
    const auto slope = torch::addcmul(torch::conv_transpose2d(scale * u, W), precision, v - a);
    // The expert's second derivative is α(2/rate² − 1/rate).
    const auto bend = (scale * (inverse - 0.5)).sum({0, 2, 3}).dot(W.square().sum({1, 2, 3}));
    descend((0.5 * slope.square().sum() - 2 * bend) / v.size(0) - precision.sum() * v[0].numel(),
            {W, log_alpha, a, log_precision});
  };
}

Step conv_grbm_sm_by_hand(const Tensor& pictures, int64_t filters, int64_t size, int64_t stride) {
  return [v = pictures, stride, overhang = (pictures.size(2) - size) % stride,
          W = learned(0.01 * torch::randn({filters, 1, size, size}, device)),
          a = learned(torch::zeros({1}, device)), b = learned(torch::zeros({filters}, device)),
          log_sigma = learned(torch::zeros({1}, device))] {
    const auto inverse = (-log_sigma).exp();
    const auto scaled = W * inverse, precision = inverse.square();
    const auto h = torch::conv2d(v, scaled, b, stride).sigmoid();
    const auto slope = (v - a) * precision - torch::conv_transpose2d(h, scaled, {}, stride, 0, overhang);
    const auto variance = (h - h.square()).sum({0, 2, 3}).dot(scaled.square().sum({1, 2, 3}));
    descend((0.5 * slope.square().sum() + variance) / v.size(0) - precision.sum() * v[0].numel(),
            {W, a, b, log_sigma});
  };
}

Step hopfield_sm_by_hand(const Tensor& data, int64_t patterns) {
  return [v = data, W = learned(torch::randn({data.size(1), patterns}, device) / std::sqrt(data.size(1)))] {
    const auto p = v.mm(W).softmax(1);
    const auto recalled = p.mm(W.t());
    const auto sum =
        0.5 * (v - recalled).square().sum() - recalled.square().sum() + p.sum(0).dot(W.square().sum(0));
    descend(sum / v.size(0) - v.size(1), {W});
  };
}

Step conv_cd_by_hand(const Tensor& pictures, int64_t filters, int64_t size) {
  return [v = pictures, W = 0.01 * torch::randn({filters, 1, size, size}, device),
          a = torch::zeros({1}, device), b = torch::zeros({filters}, device)] {
    const double rate = learning_rate / static_cast<double>(v.size(0));
    const auto h = torch::conv2d(v, W, b).sigmoid_();
    const auto v1 = draw(torch::conv_transpose2d(draw(h), W, a).sigmoid_());
    const auto h1 = torch::conv2d(v1, W, b).sigmoid_();
    for (const auto& [x, y, sign] : {std::tuple(v, h, 1), std::tuple(v1, h1, -1)}) {
      const auto [by_x, by_W, by_b] = torch::convolution_backward(y, x, W, b.sizes(), {1, 1}, {0, 0}, {1, 1},
                                                                  false, {0, 0}, 1, {false, true, true});
      W.add_(by_W, sign * rate);
      b.add_(by_b, sign * rate);
    }
    a.add_((v - v1).sum(), rate);
  };
}

Step conv_net_dsm_by_hand(const Tensor& pictures, int64_t filters) {
  return [pictures, A = learned(0.2 * torch::randn({filters, 1, 3, 3}, device)),
          a = learned(torch::zeros({filters}, device)),
          B = learned(0.05 * torch::randn({filters, filters, 3, 3}, device)),
          b = learned(torch::zeros({filters}, device)),
          log_alpha = learned(torch::zeros({filters, 1, 1}, device)),
          log_precision = learned(torch::zeros({1}, device))] {
    constexpr double sigma = 0.3;
    const auto noise = torch::randn_like(pictures);
    const auto v = pictures.add(noise, sigma);
    const auto x = learned(v.detach());
    const auto first =
        torch::conv2d(torch::replication_pad2d(x, {1, 1, 1, 1}), A - A.mean({1, 2, 3}, true), a);
    const auto z = torch::conv2d(torch::avg_pool2d(torch::silu(first), 2), B, b, 1, 1);
    const auto pull = 2 * log_alpha.exp() * z / (1 + z.square());
    const auto slope = torch::autograd::grad({z}, {x}, {pull}, true, /*create_graph=*/true).front();
    x.requires_grad_(false);
    descend(0.5 * slope.addcmul(log_precision.exp(), v).sub(noise, 1 / sigma).square().sum() / v.size(0),
            {A, a, B, b, log_alpha, log_precision});
  };
}

// With m = u/α + μ, the log-odds x have the slope m·W − v·Φ and the Laplacian ‖W‖²/α − ΣΦ.
Step ssrbm_sm_by_hand(const torch::Tensor& data, int64_t hidden) {
  const auto d = data.size(1);
  return [v = data, W = learned(0.01 * torch::randn({d, hidden}, device)),
          Phi = learned(torch::full({d, hidden}, 1e-3, device)),
          log_precision = learned(torch::zeros({d}, device)),
          log_alpha = learned(torch::zeros({hidden}, device)), mu = learned(torch::zeros({hidden}, device)),
          b = learned(torch::zeros({hidden}, device))] {
    const auto precision = log_precision.exp(), variance = (-log_alpha).exp(), squares = v * v;
    const auto u = v.mm(W), m = torch::addcmul(mu, u, variance);
    const auto p = torch::addmm(b, squares, Phi, 1, -0.5).addcmul(u, m + mu, 0.5).sigmoid();
    const auto slope = torch::addmm(v * torch::addmm(precision, p, Phi.t()), p * m, W.t(), 1, -1);
    const auto lengths = (W * W).sum(0);
    const auto steepness = squares.mm(Phi * Phi).addcmul(m, torch::addmm(m * lengths, v, W * Phi, 1, -2));
    const auto bend = p * (lengths * variance - Phi.sum(0)).addcmul(1 - p, steepness);
    descend((0.5 * (slope * slope).sum() + bend.sum()) / v.size(0) - precision.sum(),
            {W, Phi, log_precision, log_alpha, mu, b});
  };
}

}  // namespace harmonium::benchmark
