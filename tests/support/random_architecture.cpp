#include "support/random_architecture.hpp"

#include <random>

namespace harmonium::test {
namespace {

/// From pictures to pictures, [rows, channels, height, width].
using PictureLayer = std::function<Tensor(const Tensor& x, Improvised& p)>;

class Architect {
 public:
  Architect(uint64_t seed, std::string& description) : engine_(seed), description_(description) {}

  int64_t pick(int64_t count) { return static_cast<int64_t>(engine_() % count); }

  PictureLayer convolution() {
    const int64_t side = 2 + pick(2), stride = 1 + pick(3) / 2, dilation = 1 + pick(4) / 3, margin = pick(3);
    const int64_t outputs = std::array{2, 2, 6, 8}.at(pick(4)), groups = 1 + pick(3) / 2;
    const std::string mode =
        std::array{"zeros", "zeros", "reflect", "replicate", "circular", "transposed"}.at(pick(6));
    description_ += fmt::format("{} filters of {}, stride {}, dilation {}, {} groups, margin {} {}; ",
                                outputs, side, stride, dilation, groups, margin, mode);
    return [=](const Tensor& x, Improvised& p) {
      const auto split = x.size(1) % groups == 0 ? groups : 1, inputs = x.size(1) / split;
      const auto least = std::min(x.size(2), x.size(3));
      const double scale = 2 / std::sqrt(inputs * side * side);
      if (mode == "transposed" && least < 7) {
        return torch::conv_transpose2d(x, scale * p({x.size(1), outputs / split, side, side}), p({outputs}),
                                       stride, 0, std::max(stride, dilation) - 1, split, dilation);
      }
      const auto weights = scale * p({outputs, inputs, side, side});
      const bool zeros = mode == "zeros" || mode == "transposed" || least < 5;
      const auto padded = zeros ? x : torch::pad(x, {margin, margin, margin, 0}, mode);
      return torch::conv2d(padded, weights, p({outputs}), stride,
                           least < 5 ? 2
                           : zeros   ? margin
                                     : 0,
                           dilation, split);
    };
  }

  PictureLayer other() {
    using X = const Tensor&;
    static const std::vector<std::pair<const char*, PictureLayer>> layers{
        {"silu", [](X x, auto&) { return torch::silu(x); }},
        {"softplus", [](X x, auto&) { return torch::softplus(x); }},
        {"gelu", [](X x, auto&) { return torch::gelu(x); }},
        {"elu", [](X x, auto&) { return torch::elu(x); }},
        {"student", [](X x, auto&) { return x.square().log1p(); }},
        {"pooling", [](X x, auto&) { return torch::avg_pool2d(x, 2, 2, 1, true, false); }},
        {"adaptive pooling", [](X x, auto&) { return torch::adaptive_avg_pool2d(x, {3, 2}); }},
        {"global pooling", [](X x, auto&) { return x * x.mean({2, 3}, true).sigmoid(); }},
        {"bilinear", [](X x, auto&) { return torch::upsample_bilinear2d(x, {5, 6}, false); }},
        {"nearest", [](X x, auto&) { return torch::upsample_nearest2d(x, {6, 5}); }},
        {"differences", [](X x, auto&) { return (x - x.roll(1, 3)).tanh(); }},
        {"zero padding", [](X x, auto&) { return torch::constant_pad_nd(x, {1, 0, 0, 1}); }},
        {"group_norm", [](X x, auto& p) { return torch::group_norm(x, x.size(1), p({x.size(1)}), {}, 0.1); }},
        {"layer_norm", [](X x, auto&) { return torch::layer_norm(x, x.sizes().slice(1), {}, {}, 0.1); }},
        {"softmax over channels", [](X x, auto&) { return x + x.softmax(1); }},
        {"log_softmax over pixels",
         [](X x, auto&) { return 0.3 * x.flatten(2).log_softmax(2).view(x.sizes()); }},
        {"logsumexp", [](X x, auto&) { return (2 * x).logsumexp(1, true); }},
        {"norm", [](X x, auto&) { return x / (1 + x.square()).norm(2, 1, true); }},
        {"mixing channels",
         [](X x, auto& p) { return x.movedim(1, 3).matmul(p({x.size(1), 3})).movedim(3, 1); }},
        {"dense",
         [](X x, auto& p) { return (0.2 * x.flatten(1).mm(p({x[0].numel(), 6}))).view({-1, 1, 2, 3}); }},
        {"residual",
         [](X x, auto& p) {
           return x + torch::conv2d(x.tanh(), 0.3 * p({x.size(1), x.size(1), 3, 3}), {}, 1, 1);
         }},
        {"joined", [](X x, auto&) { return torch::cat({x, x.sin()}, 1); }},
        {"conv1d",
         [](X x, auto& p) {
           return torch::conv1d(x.flatten(2), p({2, x.size(1), 3}), {}, 1, 1)
               .unflatten(2, x.sizes().slice(2));
         }},
        {"cumsum", [](X x, auto&) { return 0.5 * x.cumsum(3); }},
        {"cumprod", [](X x, auto&) { return (1 + 0.3 * x.tanh()).cumprod(2); }}};
    const auto& [name, layer] = layers[pick(std::ssize(layers))];
    description_ += fmt::format("{}; ", name);
    return layer;
  }

  PictureLayer network(int64_t depth) {
    std::vector<PictureLayer> layers;
    for (int64_t i = 0; i < depth; ++i)
      layers.push_back(pick(5) < (i % 2 == 0 ? 4 : 1) ? convolution() : other());
    description_ += "| ";
    return [layers](Tensor x, Improvised& p) {
      for (const auto& layer : layers) x = layer(x, p);
      return x;
    };
  }

 private:
  std::mt19937_64 engine_;
  std::string& description_;
};

}  // namespace

RandomArchitecture::RandomArchitecture(uint64_t seed) {
  Architect architect(seed, description);
  const std::vector<int64_t> shape{5 + architect.pick(4), 5 + architect.pick(4)};
  const auto visible = std::vector{real(shape),   real(shape), real(shape),
                                   binary(shape), spin(shape), one_hot(shape, 2)}[architect.pick(6)];
  const auto picture = [=](const Tensor& v) {
    return v.view({-1, shape[0], shape[1], visible.states}).movedim(3, 1);
  };
  const auto rest = architect.network(architect.pick(5));
  const auto input = architect.network(1 + architect.pick(4) / 2 * architect.pick(3));

  int64_t units = 0;
  const Improvised trial(visible, {}, [&](Improvised& p, const Tensor& v, const Hidden&) {
    units = input(picture(v), p)[0].numel();
    return v.sum(1);
  });
  const auto kind = architect.pick(6);
  std::vector<Units> hidden;
  if (kind < 5) {
    const auto states = units % 3 == 0 ? 3 : 2;
    hidden = {std::vector{binary(units), spin(units), real(units), positive(units),
                          units % states == 0 ? one_hot(units / states, states) : binary(units)}[kind]};
  }
  description +=
      fmt::format("{} visible, {} hidden", visible.support, hidden.empty() ? "no" : hidden[0].support);
  model = std::make_unique<Improvised>(
      visible, hidden,
      [=](Improvised& p, const Tensor& v, const Hidden& h) {
        auto total = (p({}) * rest(picture(v), p).square()).sum({1, 2, 3}) + 0.5 * v.square().sum(1);
        if (hidden.empty()) return total;
        const auto x = h["h"].flatten(1);
        if (!hidden[0].discrete()) total = total + 0.5 * p({}).exp() * x.square().sum(1);
        return total - (input(picture(v), p).flatten(1) * x).sum(1);
      },
      seed);
}

}  // namespace harmonium::test
