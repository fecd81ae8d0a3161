#include "baselines.hpp"

#include <torch/csrc/autograd/autograd.h>
#include <torch/utils.h>

namespace harmonium::benchmark {
namespace {

using torch::Tensor;

Tensor weights(int64_t rows, int64_t columns) { return 0.01 * torch::randn({rows, columns}, device); }

Tensor hyvarinen_loss(const Tensor& data, const std::function<Tensor(const Tensor&)>& total_free_energy) {
  const auto v = data.detach().requires_grad_();
  const auto by_v = [&](const Tensor& scalar) {
    return torch::autograd::grad({scalar}, {v}, {}, true, /*create_graph=*/true).front();
  };
  const auto slope = by_v(total_free_energy(v));
  auto loss = 0.5 * slope.square().sum();
  for (int64_t i = 0; i < v.size(1); ++i) loss = loss - by_v(slope.select(1, i).sum()).select(1, i).sum();
  return loss / v.size(0);
}

}  // namespace

void descend(const Tensor& loss, const std::vector<Tensor>& parameters) {
  loss.backward();
  const torch::NoGradGuard no_gradients;
  for (const auto& parameter : parameters) {
    if (parameter.grad().defined())
      parameter.sub_(std::exchange(parameter.mutable_grad(), {}), learning_rate);
  }
}

Step cd_by_hand(const Tensor& data, int64_t hidden, bool persistent) {
  return [v = data, chains = persistent ? data : Tensor(), W = weights(data.size(1), hidden),
          a = torch::zeros({data.size(1)}, device), b = torch::zeros({hidden}, device)]() mutable {
    const double rate = learning_rate / static_cast<double>(v.size(0));
    const auto h = torch::addmm(b, v, W).sigmoid_();
    const auto start = chains.defined() ? torch::addmm(b, chains, W).sigmoid_() : h;
    const auto v1 = draw(torch::addmm(a, draw(start), W.t()).sigmoid_());
    const auto h1 = torch::addmm(b, v1, W).sigmoid_();
    W.addmm_(v.t(), h, 1, rate).addmm_(v1.t(), h1, 1, -rate);
    a.add_((v - v1).sum(0), rate);
    b.add_((h - h1).sum(0), rate);
    if (chains.defined()) chains = v1;
  };
}

Step ais_by_hand(const Tensor& data, int64_t hidden, double from, double to) {
  const auto base = data.mean(0).logit(1e-3);
  return [v = data, base, from, to, W = weights(data.size(1), hidden), b = torch::zeros({hidden}, device),
          beyond_base = -base, log_weights = torch::zeros({data.size(0)}, device)]() mutable {
    const auto u = torch::addmm(b, v, W);
    auto after = to * u;
    log_weights.addmv_(v, beyond_base, 1, to - from)
        .add_(torch::softplus(after).sub_(torch::softplus(from * u)).sum(1));
    v = draw(torch::addmm(base.add(beyond_base, to), draw(after.sigmoid_()), W.t(), 1, to).sigmoid_());
  };
}

Step mpot_leapfrog_by_hand(const Tensor& data, int64_t means, int64_t covariances, int64_t steps) {
  const auto d = data.size(1);
  return [data, steps, W = weights(d, means), a = torch::zeros({d}, device),
          b = torch::zeros({means}, device), C = 4 * weights(d, covariances),
          gamma = torch::ones({covariances}, device), one = torch::ones({1}, device)] {
    constexpr double step = 0.01;
    const auto pull = (C * gamma).t();
    const auto v = data.clone();
    const auto momentum = torch::zeros_like(v);
    for (int64_t i = 0; i < steps; ++i) {
      const auto u = v.add_(momentum, step).mm(C);
      momentum.addmm_(u.div_(torch::addcmul(one, u, u, 0.5)), pull, 1, -step)
          .addmm_(torch::addmm(b, v, W).sigmoid_(), W.t(), 1, step)
          .add_(a - v, step);
    }
  };
}

Step grbm_sm_by_hand(const Tensor& data, int64_t hidden) {
  const auto d = data.size(1);
  return [v = data, W = learned(weights(d, hidden)), a = learned(torch::zeros({d}, device)),
          b = learned(torch::zeros({hidden}, device)), log_sigma = learned(torch::zeros({d}, device))] {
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
  return [v = data, W = learned(weights(d, means)), a = learned(torch::zeros({d}, device)),
          b = learned(torch::zeros({means}, device)), C = learned(4 * weights(d, covariances)),
          log_gamma = learned(torch::zeros({covariances}, device))] {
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

Step mcrbm_sm_by_dimension(const Tensor& data, int64_t means, int64_t filters, int64_t pools) {
  const auto d = data.size(1);
  return [data, W = learned(weights(d, means)), a = learned(torch::zeros({d}, device)),
          b = learned(torch::zeros({means}, device)), C = learned(4 * weights(d, filters)),
          P = learned(weights(filters, pools).abs()), c = learned(torch::zeros({pools}, device))] {
    const auto free_energy = [&](const Tensor& v) {
      return (0.5 * v.square() - a * v).sum() - torch::softplus(torch::addmm(b, v, W)).sum() -
             torch::softplus(torch::addmm(c, v.mm(C).square(), P, 1, -0.5)).sum();
    };
    descend(hyvarinen_loss(data, free_energy), {W, a, b, C, P, c});
  };
}

Step mlp_sm_by_dimension(const Tensor& data, int64_t width) {
  return [data, A = learned(10 * weights(data.size(1), width)), a = learned(torch::zeros({width}, device)),
          B = learned(5 * weights(width, width)), b = learned(torch::zeros({width}, device)),
          c = learned(weights(width, 1))] {
    const auto free_energy = [&](const Tensor& v) {
      return torch::silu(torch::addmm(b, torch::silu(torch::addmm(a, v, A)), B)).mm(c).sum() +
             0.5 * v.square().sum();
    };
    descend(hyvarinen_loss(data, free_energy), {A, a, B, b, c});
  };
}

Step pairwise_pl_by_hand(const Tensor& data, int64_t states) {
  const auto d = data.size(1);
  return [v = data, states, J = torch::zeros({d, d}, device), field = torch::zeros({d}, device)] {
    const double rate = learning_rate / static_cast<double>(v.size(0));
    auto fields = torch::addmm(field, v, J);
    const auto residual =
        v - (states == 1 ? fields.tanh_() : fields.unflatten(1, {-1, states}).softmax(2).flatten(1));
    // J stays symmetric, with no couplings inside a site.
    J.addmm_(v.t(), residual, 1, rate / 2).addmm_(residual.t(), v, 1, rate / 2);
    J.view({-1, states, J.size(0) / states, states}).diagonal(0, 0, 2).zero_();
    field.add_(residual.sum(0), rate);
  };
}

}  // namespace harmonium::benchmark
