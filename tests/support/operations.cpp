#include "support/operations.hpp"

#include <torch/utils.h>

#include "model/layer.hpp"

namespace harmonium::test {

Improvised::Improvised(const Units& visible_units, const std::vector<Units>& hidden_units, Energy energy,
                       uint64_t seed)
    : energy_(std::move(energy)), generator_(make_generator(seed)) {
  visible("v", visible_units);
  for (char name = 'h'; const auto& units : hidden_units) hidden(std::string(1, name--), units);
  const auto rows = [&](const Layer& layer) {
    return detail::random_states(layer, 2, torch::kDouble, generator_);
  };
  (*this)({});  // Every model has a parameter, and so a type.
  energy_(*this, rows(visible_layer()), Hidden(hidden_layer(), rows(hidden_layer())));
}

Tensor Improvised::energy(const Tensor& v, const Hidden& h) {
  next_ = 1;
  return energy_(*this, v, h) + state_.front();
}

Tensor Improvised::operator()(c10::IntArrayRef shape) {
  if (next_ == state_.size())
    state_.push_back(register_parameter("p" + std::to_string(next_),
                                        0.5 * torch::randn(shape, generator_, torch::kDouble)));
  return state_[next_++];
}

Tensor Improvised::fixed(const Tensor& values) {
  if (next_ == state_.size()) state_.push_back(register_buffer("b" + std::to_string(next_), values));
  return state_[next_++];
}

namespace {

Tensor wide(const Tensor& x, Improvised& p) { return torch::linear(x, p({8, x.size(1)}), p({8})); }
Tensor square_of(const Tensor& x, Improvised& p) {
  return x.mm(p({x.size(1), x.size(1) * x.size(1)})).view({-1, x.size(1), x.size(1)});
}
Tensor picture(const Tensor& x, Improvised& p) {
  return torch::linear(x, p({18, x.size(1)}), p({18})).view({-1, 2, 3, 3});
}
Tensor squeezed(const Tensor& x, int64_t n, Improvised& p) {
  return 0.5 * x.flatten(1).mm(p({x[0].numel(), n}));
}
Tensor gram_of(const Tensor& factor) { return factor.mm(factor.t()); }
Tensor attended(const Tensor& x) { return torch::scaled_dot_product_attention(x, x, x); }

/// Over the columns as times. Three gates make a GRU, and four an LSTM.
Tensor recurrent(const Tensor& x, Improvised& p, int64_t gates) {
  const std::vector weights{p({2 * gates, 1}), p({2 * gates, 2}), p({2 * gates}), p({2 * gates})};
  const auto first = torch::zeros({1, x.size(0), 2}, x.options()), steps = x.unsqueeze(2);
  return (gates == 3
              ? std::get<0>(torch::gru(steps, first, weights, true, 1, 0, false, false, true))
              : std::get<0>(torch::lstm(steps, {first, first}, weights, true, 1, 0, false, false, true)))
      .sum(2);
}

Tensor written(const Tensor& x, const std::function<void(const Tensor&)>& write) {
  auto copy = x.clone();
  write(copy);
  return copy;
}

Tensor without_gradients(const Tensor& x) {
  const torch::NoGradGuard no_gradients;
  return x.tanh();
}

// `n` is the width of `x`.
#define OPERATION(name, ...)                                                       \
  all.push_back({name, kind, [](const Tensor& x, [[maybe_unused]] Improvised& p) { \
                   [[maybe_unused]] const auto n = x.size(1);                      \
                   return Tensor(__VA_ARGS__);                                     \
                 }})

void add_elementwise(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::smooth;
  OPERATION("tanh", x.tanh());
  OPERATION("sigmoid", x.sigmoid());
  OPERATION("exp", (-x.square()).exp() + x.tanh().exp2());
  OPERATION("expm1", x.sin().expm1());
  OPERATION("log1p", x.square().log1p());
  OPERATION("log cosh", x.cosh().log());
  OPERATION("log of a sum of exponentials", (x.exp() + (-x).exp()).log());
  OPERATION("log of a scaled square",
            (1 + 0.5 * x * x).log() + (2 + x.sin()).log2() + (1.5 + x.cos()).log10());
  OPERATION("log of twins", (1 + (x + 1) * (x + 1)).log());
  OPERATION("log of a complement", (1 - x.sigmoid()).log());
  OPERATION("softened root", (x.square() + 0.5).sqrt() + (x.square() + p({n}).exp()).rsqrt());
  OPERATION("fractional power", (2 + x.cos()).pow(1.5));
  OPERATION("high power", (1 + x.square() / 1000).pow(15));
  OPERATION("cube", 0.1 * x.pow(3));
  OPERATION("tensor power", torch::pow(1 + x.sigmoid(), x.cos()) + torch::pow(2.0, x.sin()));
  OPERATION("reciprocal", 1 / (1 + x * x) + (2 + x.tanh()).reciprocal());
  OPERATION("softplus", torch::softplus(x) + torch::softplus(x, 2));
  OPERATION("log_sigmoid", torch::log_sigmoid(x));
  OPERATION("logaddexp", torch::logaddexp(x, torch::zeros_like(x)) + torch::logaddexp2(x, -x));
  OPERATION("silu", torch::silu(x));
  OPERATION("mish", torch::mish(x));
  OPERATION("gelu", torch::gelu(x) + torch::gelu(x, "tanh"));
  OPERATION("elu", torch::elu(x));
  OPERATION("celu", torch::celu(x, 0.7));
  OPERATION("erf", x.erf() + (2 * x).erfc());
  OPERATION("erfinv", (0.5 * x.tanh()).erfinv());
  OPERATION("log_ndtr", torch::special_log_ndtr(x));
  OPERATION("trigonometry",
            x.sin() * x + x.atan() + x.tanh().tan() + (0.5 * x.cos()).asin() + (0.5 * x.sin()).acos());
  OPERATION("hyperbolic", x.asinh() + x.tanh().sinh() + (2 + x.square()).acosh() + (0.5 * x.sin()).atanh());
  OPERATION("atan2", torch::atan2(x, 1 + x.square()));
  OPERATION("hypot", torch::hypot(x, torch::ones_like(x)));
  OPERATION("logit", (0.25 + 0.5 * x.sigmoid()).logit());
  OPERATION("lgamma", (1 + x.square()).lgamma());
  OPERATION("digamma", (2 + x.sin()).digamma());
  OPERATION("i0", x.tanh().i0());
  OPERATION("xlogy", torch::xlogy(x, 1 + x.square()));
  OPERATION("lerp", torch::lerp(x, x.tanh(), 0.3) + torch::lerp(x, p({n}).expand_as(x), x.sigmoid()));
  OPERATION("addcmul", torch::addcmul(x, x, p({n}), 0.5) + torch::addcdiv(x, x, p({n}).exp(), 2));
  OPERATION("affine", (1 - x + p({})) / p({n}).exp());
  OPERATION("scaled sums", torch::rsub(x, p({n}), 2).sub(x, 0.5));
  OPERATION("mse_loss", torch::mse_loss(x, p({n}).expand_as(x), at::Reduction::None));
  OPERATION("huber_loss", torch::huber_loss(x, p({n}).expand_as(x), at::Reduction::None));
  OPERATION("smooth_l1_loss", torch::smooth_l1_loss(x, p({n}).expand_as(x), at::Reduction::None));
  OPERATION("cross-entropy", torch::binary_cross_entropy_with_logits(x, p({n}).sigmoid().expand_as(x), {}, {},
                                                                     at::Reduction::None));
  OPERATION("flattened kinks", 0.1 * (x.relu().pow(3) + (x - 0.5).abs().pow(3) + x * x * x.clamp_max(0)));
  OPERATION("squared abs", x.abs().square().log1p());
  OPERATION("phases", torch::real((x * c10::complex<double>(0, 1)).exp() * c10::complex<double>(1, 2)));
  OPERATION("kinks in parameters", x * p({n}).abs() + p({n}).relu());
  OPERATION("where by a mask", torch::where(p.fixed(torch::arange(n) % 2 == 0), x.tanh(), x));
  OPERATION("masked_fill", x.masked_fill(torch::arange(n) == 0, 0.5));
}

void add_views(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::smooth;
  OPERATION("roll", x.roll(1, 1));
  OPERATION("flip", x.flip(1));
  OPERATION("transposes", (x.t() * p({n, 1})).t());
  OPERATION("permute", square_of(x, p).permute({2, 0, 1}).sum(0));
  OPERATION("diagonal", square_of(x, p).diagonal(0, 1, 2));
  OPERATION("diag_embed", x.diag_embed().sum(1));
  OPERATION("triangles", square_of(x, p).tril().sum(2) + square_of(x, p).triu(1).mean(1));
  OPERATION("expand", (x.unsqueeze(2).expand({-1, n, 2}) * p({2})).sum(2));
  OPERATION("repeat", x.repeat({1, 2}).slice(1, 1, n + 1));
  OPERATION("repeat_interleave", x.repeat_interleave(2, 1).narrow(1, 1, n));
  OPERATION("strided slice", torch::cat({x, x.sin()}, 1).slice(1, 0, 2 * n, 2));
  OPERATION("chunk", torch::cat({x.cos(), x}, 1).chunk(2, 1)[1]);
  OPERATION("stack", torch::stack({x, x.tanh()}, 2).mean(2));
  OPERATION("stack in front", torch::stack({x, x.tanh()}).sum(0));
  OPERATION("unbind", torch::stack(x.unbind(1), 1));
  OPERATION("cat with a constant",
            torch::cat({torch::ones({x.size(0), 1}, x.options()), x}, 1).mm(p({n + 1, n})));
  OPERATION("rows folded in", x.reshape({-1, 1}).tanh().view({-1, n}));
  OPERATION("unfold", torch::cat({x, x}, 1).unfold(1, 2, 1).sum(2).slice(1, 0, n));
  OPERATION("as_strided", x.clone(at::MemoryFormat::Contiguous).as_strided({x.size(0), n}, {n, 0}));
  OPERATION("constant padding", torch::constant_pad_nd(x, {1, 0}, 0.5).slice(1, 0, n));
  OPERATION("index_select", x.index_select(1, p.fixed(torch::arange(n).flip(0))));
  OPERATION("index from a vector", x.index_select(1, torch::tensor(std::vector<int64_t>(n, 0))));
  OPERATION("gather", x.gather(1, (torch::arange(n).div(2, "floor")).expand_as(x)));
  OPERATION("indexing", x.index({torch::indexing::Slice(), torch::arange(n).roll(1)}));
  OPERATION("index_add", x.index_add(1, torch::arange(n).div(2, "floor"), x.sin()));
  OPERATION("scatter_add", x.scatter_add(1, (torch::arange(n).div(2, "floor")).expand_as(x), x.sin()));
  OPERATION("scatter", x.scatter(1, torch::arange(n).flip(0).expand_as(x), x.sin()));
  OPERATION("copies", x.to(torch::kDouble, false, true).contiguous().clone());
  OPERATION("in place", x.clone().mul_(2).add_(p({n})).tanh_());
  OPERATION("in place on zeros", torch::zeros_like(x).add_(x).sub_(x.sin(), 0.5));
  OPERATION("transpose in place", x.clone().t_().unsqueeze_(0).squeeze_(0).t());
  OPERATION("write through a view", written(x, [](const Tensor& y) { y.select(1, 0).mul_(3); }));
  OPERATION("copy into a view",
            written(x, [&](const Tensor& y) { y.slice(1, 0, 1).copy_(x.slice(1, -1).sin()); }));
  OPERATION("fill a view", written(x, [](const Tensor& y) { y.select(1, -1).fill_(0.5); }));
  OPERATION("index_put", written(x, [&](Tensor y) {
              y.index_put_({torch::indexing::Slice(), torch::tensor({0})}, x.slice(1, -1).cos());
            }));
}

void add_products(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::smooth;
  OPERATION("mm", x.mm(p({n, n})));
  OPERATION("linear", torch::linear(x, p({n, n}), p({n})));
  OPERATION("addmm", torch::addmm(x, x, p({n, n}), 0.5, 2));
  OPERATION("product from the left", p({n, n}).mm(x.t()).t());
  OPERATION("mv", x + x.mv(p({n})).unsqueeze(1));
  OPERATION("masked weights", x.mm(p({n, n}) * p.fixed(torch::eye(n, torch::kDouble))));
  OPERATION("diagonal weights", x.mm(p({n}).diag()));
  OPERATION("bmm", square_of(x, p).bmm(x.unsqueeze(2)).squeeze(2));
  OPERATION("product of matrices", square_of(x, p).matmul(p({n, n})).mean(1));
  OPERATION("einsum", torch::einsum("bi,ijk,bj->bk", {x, p({n, n, n}), x.tanh()}));
  OPERATION("own inner product", x + torch::einsum("bi,bi->b", {x, x}).log1p().unsqueeze(1));
  OPERATION("semi-definite form", x + (x.mm(gram_of(p({n, 2}))) * x).sum(1, true).log1p());
  OPERATION("rows as right-hand sides",
            torch::linalg_solve(gram_of(p({n, 2})) + torch::eye(n, x.options()), x.t()).t());
  OPERATION("triangular solve", torch::linalg_solve_triangular(p({n, n}), x, true, false, true));
  OPERATION("outer product", (x.unsqueeze(2) * x.unsqueeze(1) * p({n, n})).sum(2).tanh());
  OPERATION("bilinear", torch::bilinear(x, x.tanh(), p({n, n, n}), p({n})));
  OPERATION("weight_norm", x.mm(torch::_weight_norm(p({n, n}), p({n, 1}), 0)));
  OPERATION("sum", x + 0.3 * x.sum(1, true));
  OPERATION("mean", x - 0.5 * x.mean(-1, true));
  OPERATION("cumsum", x.cumsum(1));
  OPERATION("prod", x + x.cos().prod(1, true));
  OPERATION("cumprod", (1 + 0.5 * x.tanh()).cumprod(1));
  OPERATION("var", x + wide(x, p).var(1, true, true));
  OPERATION("logsumexp", x + x.logsumexp(1, true));
  OPERATION("logcumsumexp", x.logcumsumexp(1));
  OPERATION("softmax", x.softmax(1) + x.softmax(1).log());
  OPERATION("log_softmax", x.log_softmax(1));
  OPERATION("glu", torch::glu(torch::cat({x, x.sin()}, 1), 1));
  OPERATION("squared norm", x + 0.2 * x.norm(2, 1, true).square());
  OPERATION("scaled squared norm",
            x + (-(torch::linalg_vector_norm(x, 2, 1, true) / p({}).exp()).pow(2)).exp());
  OPERATION("squared cdist", (-torch::cdist(x, p({n, n})).square()).exp());
  OPERATION("layer_norm", squeezed(torch::layer_norm(wide(x, p), {8}, p({8}), p({8}), 0.1), n, p));
  OPERATION("rms_norm", torch::rms_norm(x, {n}, p({n}), 0.1));
  OPERATION("group_norm", squeezed(torch::group_norm(picture(x, p), 2, p({2}), p({2}), 0.1), n, p));
  OPERATION(
      "instance_norm",
      squeezed(torch::instance_norm(picture(x, p), p({2}), p({2}), {}, {}, true, 0.1, 0.1, false), n, p));
  OPERATION("batch_norm in evaluation",
            torch::batch_norm(x, p({n}), p({n}), p.fixed(torch::zeros({n}, torch::kDouble)),
                              p.fixed(torch::ones({n}, torch::kDouble)), false, 0.1, 0.1, false));
  OPERATION("attention", squeezed(attended(wide(x, p).view({-1, 1, 4, 2})), n, p));
  OPERATION("logdet",
            x + (torch::eye(n, x.options()) + x.unsqueeze(2) * x.unsqueeze(1)).logdet().unsqueeze(1));
  OPERATION("solve",
            torch::linalg_solve(torch::eye(n, x.options()) + x.unsqueeze(2) * x.unsqueeze(1), x.unsqueeze(2))
                .squeeze(2));
  OPERATION("conv1d", torch::conv1d(x.unsqueeze(1), p({2, 1, 3}), p({2}), 1, 1).sum(1));
  OPERATION("stencil", torch::conv1d(x.unsqueeze(1), p({1, 1, 3}), p({1}), 1, 1).squeeze(1));
  OPERATION("fixed stencil",
            squeezed(torch::conv2d(picture(x, p).slice(1, 1),
                                   p.fixed(torch::eye(2, torch::kDouble).view({1, 1, 2, 2}))),
                     n, p));
  OPERATION("product by broadcasts",
            (x.unsqueeze(2) * p({n, n})).sum(1) +
                (x.unsqueeze(2) * p({n, n}) * x.unsqueeze(1)).sum({1, 2}).tanh().unsqueeze(1));
  OPERATION("conv2d", squeezed(torch::conv2d(picture(x, p), p({2, 1, 2, 2}), p({2}), 2, 1, 1, 2), n, p));
  OPERATION("conv_transpose2d", squeezed(torch::conv_transpose2d(picture(x, p), p({2, 1, 2, 2})), n, p));
  OPERATION("avg_pool", squeezed(torch::avg_pool2d(picture(x, p), 2), n, p));
  OPERATION("adaptive_avg_pool", squeezed(torch::adaptive_avg_pool2d(picture(x, p), {2, 2}), n, p));
  OPERATION("padding modes", squeezed(torch::pad(torch::pad(picture(x, p), {1, 0, 0, 0}, "reflect"),
                                                 {0, 0, 1, 0}, "replicate"),
                                      n, p));
  OPERATION("circular padding", squeezed(torch::pad(picture(x, p), {1, 1, 0, 1}, "circular"), n, p));
  OPERATION("upsampling", squeezed(torch::upsample_nearest2d(picture(x, p), {4, 4}) +
                                       torch::upsample_bilinear2d(picture(x, p), {4, 4}, false),
                                   n, p));
  OPERATION("im2col", squeezed(torch::col2im(torch::im2col(picture(x, p), {2, 2}, {1, 1}, {0, 0}, {1, 1}),
                                             {3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}),
                               n, p));
  OPERATION("pixel_shuffle", squeezed(torch::pixel_shuffle(wide(x, p).view({-1, 4, 2, 1}), 2), n, p));
  OPERATION("cross product", squeezed(torch::linalg_cross(picture(x, p), picture(x, p).tanh()), n, p));
  OPERATION("distances to points", (-((x.unsqueeze(1) - p({n, n})) * p({n, n})).square().sum(2)).exp());
  OPERATION("pairs of particles", (x.unsqueeze(2) - x.unsqueeze(1)).square().log1p().sum(2));
  OPERATION(
      "a matrix for each component",
      torch::einsum("bkd,kde->bke", {x.unsqueeze(1) - p({n, n}), p({n, n, 2})}).square().sum(2).log1p());
  OPERATION("pools of filters", squeezed(wide(x, p).view({-1, 4, 2}).square().sum(2).log1p(), n, p));
  OPERATION("squared reconstruction", (x - squeezed(wide(x, p).sigmoid(), n, p)).square());
  OPERATION("products of neighbours", x * x.roll(1, 1) * x.roll(2, 1) * p({n}));
  OPERATION("edges of a graph", x.index_add(1, torch::arange(n).flip(0), (x * x.roll(1, 1)).tanh()));
  OPERATION("power spectrum", torch::fft_fft(x).abs().square().log1p() * p({n}));
  OPERATION("filter by Fourier transform",
            torch::fft_irfft(torch::fft_rfft(wide(x, p)) * p({5}), 8).slice(1, 0, 1) + x);
  OPERATION(
      "complex filters",
      (x.to(torch::kComplexDouble).mm(torch::complex(p({n, n}), p({n, n}))) + 0.5).abs().square().log1p());
  OPERATION("order parameter", x + torch::imag(torch::polar(x.sigmoid(), x).mean(1, true).pow(2) /
                                               (3 + torch::polar(x.sigmoid(), -x).conj())));
  OPERATION("complex cosine", torch::real(torch::complex(x.tanh(), x.sin()).cos()));
  OPERATION("rows on the last axis", (1 + 0.5 * x.tanh()).t().cumprod(0).t());
  OPERATION("product in groups", squeezed((1 + 0.5 * picture(x, p).tanh()).cumprod(3), n, p));
  OPERATION("learned first state",
            (p({1, n}).expand_as(x).mm(p({n, n})) + x).tanh() + p({1, n}).repeat({x.size(0), 1}));
  OPERATION("GRU", recurrent(x, p, 3));
  OPERATION("LSTM", recurrent(x, p, 4));
  OPERATION("detached maximum", (x - x.amax(1, true).detach()).softmax(1));
}

void add_rough(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::rough;
  OPERATION("abs", x.abs());
  OPERATION("root of a square", x.square().sqrt());
  OPERATION("power of a square", x.square().pow(0.5));
  OPERATION("norm", x + x.norm(2, 1, true));
  OPERATION("1-norm", x + x.norm(1, 1, true));
  OPERATION("cdist", torch::cdist(x, p({n, n})));
  OPERATION("std", x + wide(x, p).std(1, true, true));
  OPERATION("hypot of two", torch::hypot(x, x.sin()));
  OPERATION("root that touches zero", (1 + (2 * x).sin()).sqrt());
  OPERATION("abs on a view", written(x, [](const Tensor& y) { y.select(1, 0).abs_(); }));
  OPERATION("relu", x.relu());
  OPERATION("squared relu", x.relu().square());
  OPERATION("cube of a sum of kinks", (x.abs() + x.roll(1, 1).sin().abs()).pow(3).tanh());
  OPERATION("relu in place", x.clone().relu_());
  OPERATION("leaky_relu", torch::leaky_relu(x, 0.1));
  OPERATION("prelu", torch::prelu(x, p({1})));
  OPERATION("selu", torch::selu(x));
  OPERATION("clamp", x.clamp(-0.7, 0.7));
  OPERATION("hardswish", torch::hardswish(x));
  OPERATION("hardsigmoid", torch::hardsigmoid(x));
  OPERATION("maximum", torch::maximum(x, p({n})));
  OPERATION("amax", x + x.amax(1, true));
  OPERATION("max with indices", x + std::get<0>(x.max(1, true)));
  OPERATION("sort", std::get<0>(x.sort(1)));
  OPERATION("max_pool", squeezed(torch::max_pool2d(picture(x, p), 2), n, p));
  OPERATION("where", torch::where(x > 0.1, x, x.square()));
  OPERATION("sign", x * x.sign());
  OPERATION("floor", x + (x + 0.3).floor());
  OPERATION("a mask as numbers", x * (x > 0.1).to(x.dtype()));
  OPERATION("writing under a mask", written(x, [&](Tensor y) { y.index_put_({x < 0.1}, 0.0); }));
  OPERATION("lookup by argmax", x + p({n, n}).index_select(0, x.argmax(1)));
  OPERATION("gather by argmax", x + x.gather(1, x.argmax(1, true)));
  OPERATION("one_hot of argmax", x * torch::one_hot(x.argmax(1), n));
  OPERATION("low softplus threshold", torch::softplus(x, 1, 1));
}

void add_cut(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::cut;
  OPERATION("detach", x * x.detach().tanh());
  OPERATION("data", x * x.data().tanh());
  OPERATION("no gradients", x * without_gradients(x));
}

void add_mixing(std::vector<Operation>& all) {
  const auto kind = Operation::Kind::mixing;
  OPERATION("centring", x - x.mean(0));
  OPERATION("total", x + 0.1 * x.sum());
  OPERATION("rolled rows", x * x.roll(2, 0));
  OPERATION("rows rolled far", x + x.roll(105, 0));
  OPERATION("flipped rows", x.flip(0));
  OPERATION("first row", x - 0.5 * x[0]);
  OPERATION("softmax over rows", x.softmax(0));
  OPERATION("gram matrix", x.mm(x.t()).mm(x) * 0.01);
  OPERATION("transposed reshape", torch::cat({x, -x}, 1).t().reshape({-1, 2 * n}).slice(1, 0, n));
  OPERATION("batch_norm", torch::batch_norm(x, {}, {}, {}, {}, true, 0.1, 0.1, false));
  OPERATION("rarely mixed", x + (x - 50).relu().sum(0));
  OPERATION("item", x / (2 + x.max().item<double>() * x.max().item<double>()));
  OPERATION("branch on a shape", (x > 10).nonzero().size(0) > 0 ? 2 * x : x);
  OPERATION("masked_select", x + 0.1 * x.masked_select(x > 10).sum());
}

}  // namespace

const std::vector<Operation>& operations() {
  static const auto listed = [] {
    std::vector<Operation> all;
    for (const auto add : {add_elementwise, add_views, add_products, add_rough, add_cut, add_mixing})
      add(all);
    return all;
  }();
  return listed;
}

}  // namespace harmonium::test
