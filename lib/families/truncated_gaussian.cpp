#include "families/truncated_gaussian.hpp"

#include <torch/csrc/autograd/custom_function.h>

#include <numbers>

#include <fmt/format.h>
#include "families/registry.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

/// log ∫₀^∞ exp(zt − t²/2) dt. Its slope follows from its value, which spares autograd the special function.
struct LogMass : torch::autograd::Function<LogMass> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& z) {
    // From here on the integral is the whole Gaussian's, to float64's precision.
    constexpr double whole = 10;
    const auto beyond = z.sub(whole).relu_();
    auto mass = torch::special_erfcx(z.clamp_max(whole).div_(-std::numbers::sqrt2))
                    .log_()
                    .addcmul_(beyond, beyond + 2 * whole, 0.5)
                    .add_(0.5 * std::log(std::numbers::pi / 2));
    context->save_for_backward({z, mass});
    return mass;
  }
  static std::vector<Tensor> backward(torch::autograd::AutogradContext* context,
                                      std::vector<Tensor> upstream) {
    const auto saved = context->get_saved_variables();
    return {upstream.front() * (saved[0] + (-saved[1]).exp())};
  }
};

/// exp(η₀x + η₁x²) on x > 0. With x = σt, the density of t is ∝ exp(zt − t²/2). All of it is worked in
/// float64, since the moments are small differences.
class TruncatedGaussian : public Conditional {
 public:
  explicit TruncatedGaussian(const std::vector<Tensor>& natural) : type_(natural[0].scalar_type()) {
    const auto precision = -2 * natural[1].to(torch::kDouble);
    require_positive(precision, "precision");
    sigma_ = precision.rsqrt();
    z_ = natural[0].to(torch::kDouble) * sigma_;
  }

  Tensor sample(Generator& generator) const override {
    // Invert P(T > t) = Φ(z − t)/Φ(z). Far in the tail, where Φ underflows, solve its logarithm by Newton.
    const auto z = z_.detach();
    const auto excess =
        -torch::rand(z.sizes(), generator_on(z.device(), generator), z.options()).neg_().log1p_();
    const auto log_tail = torch::special_log_ndtr(z) - excess;
    auto t = excess / (-z).clamp_min(1);
    const auto far = z.clamp_max(-20);
    for (int iteration = 0; iteration < 3; ++iteration) {
      const auto mass = log_mass(far - t);
      t = t + (far * t - 0.5 * t.square() + mass - log_mass(far) + excess) * mass.exp();
    }
    t = torch::where(z < -20, t, z - torch::special_ndtri(log_tail.exp()));
    return (sigma_.detach() * t).clamp_min(std::numeric_limits<float>::min()).to(type_);
  }

  Tensor log_normaliser() const override { return (sigma_.log() + log_mass(z_)).to(type_); }

  Tensor expected_statistic(int64_t s) const override {
    const auto r = ratios();
    return (s == 0 ? sigma_ * r[0] : sigma_.square() * r[0] * r[1]).to(type_);
  }

  Tensor covariance(int64_t i, int64_t j) const override {
    const auto r = ratios();
    const auto standard = j == 0   ? r[0] * (r[1] - r[0])
                          : i == 0 ? r[0] * r[1] * (r[2] - r[0])
                                   : r[0] * r[1] * (r[2] * r[3] - r[0] * r[1]);
    return (standard * sigma_.pow(2 + i + j)).to(type_);
  }

 private:
  static constexpr double tail_start = -4;

  /// rₖ = E[tᵏ]/E[tᵏ⁻¹] obeys rₖ = k/(rₖ₊₁ − z), which is stable downwards when z is negative. r₁ to r₄.
  static std::vector<Tensor> tail_ratios(const Tensor& z) {
    constexpr int depth = 40;
    std::vector<Tensor> r(4);
    auto ratio = 0.5 * (z + (z.square() + 4 * (depth + 1)).sqrt());
    for (int k = depth; k >= 1; --k) {
      ratio = (ratio - z).reciprocal() * k;
      if (k <= 4) r[k - 1] = ratio;
    }
    return r;
  }

  static Tensor log_mass(const Tensor& z) { return LogMass::apply(z); }

  std::vector<Tensor> ratios() const {
    auto r = tail_ratios(z_.clamp_max(tail_start + 1));
    const auto near = z_.clamp_min(tail_start - 1);
    auto ratio = near + (-log_mass(near)).exp();
    for (int k = 1; k <= 4; ++k) {
      r[k - 1] = torch::where(z_ < tail_start, r[k - 1], ratio);
      ratio = near + ratio.reciprocal() * k;
    }
    return r;
  }

  torch::ScalarType type_;
  Tensor sigma_;
  Tensor z_;
};

class TruncatedGaussianFamily : public BuiltInFamily {
 public:
  std::string name() const override { return "truncated Gaussian"; }
  std::string support() const override { return "positive"; }
  std::vector<Tensor> statistics(const Tensor& x) const override { return {x, x.square()}; }
  std::vector<double> probe_points() const override { return {0x1p-16, 0x1p12}; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t /*states*/) const override {
    return truncated_gaussian(natural);
  }
  FamilyForms forms(const Naturals& given) const override { return truncated_forms(given); }
};

const bool truncated_gaussian_registered = register_family(std::make_shared<TruncatedGaussianFamily>());

}  // namespace

/// These ask the conditional, which works in float64. They are printed through the density of t.
FamilyForms truncated_forms(Naturals given) {
  given.conditional = [](const std::vector<Tensor>& natural) {
    const CheckTiming by_the_requirement(nullptr);
    return truncated_gaussian(natural);
  };
  const auto of_z = [](const Formulas& eta, const std::string& name, const std::string& python) {
    return function_of(name, {eta[0] * raised_to(-2 * eta[1], -0.5)}, python);
  };
  const auto moment = [=](const Formulas& eta, int64_t k) {
    return of_z(eta, fmt::format("M{}", k), fmt::format("_half_moment($0, {})", k)) *
           raised_to(-2 * eta[1], -0.5 * static_cast<double>(k));
  };
  const auto ask = [&](const std::function<Tensor(const Conditional&)>& question,
                       const std::function<Formula(const Formulas&)>& formula) {
    return given.ask({.name = "truncated Gaussian", .value = {}, .formula = formula}, given.units.width(),
                     question);
  };
  std::vector<Var> moments, covariances;  // The latter by i + j.
  for (const int64_t s : {0, 1})
    moments.push_back(ask([s](const Conditional& x) { return x.expected_statistic(s); },
                          [=](const Formulas& eta) { return moment(eta, s + 1); }));
  for (const int64_t n : {0, 1, 2}) {
    const auto i = n / 2, j = n - i;
    covariances.push_back(ask(
        [=](const Conditional& x) { return x.covariance(i, j); },
        [=](const Formulas& eta) { return moment(eta, n + 2) - moment(eta, i + 1) * moment(eta, j + 1); }));
  }
  const auto log_normaliser = ask(&Conditional::log_normaliser, [=](const Formulas& eta) {
    return of_z(eta, "L", "_half_log_mass($0)") - 0.5 * function_of("log", {-2 * eta[1]});
  });
  FamilyForms forms{log_normaliser, {given.name(moments[0]), moments[1]}, [=](int64_t i, int64_t j) {
                      return covariances[i + j];
                    }};
  forms.require_positive(-2 * given.eta[1], "precision");
  return forms;
}

std::unique_ptr<Conditional> truncated_gaussian(const std::vector<Tensor>& natural) {
  return std::make_unique<TruncatedGaussian>(natural);
}

}  // namespace harmonium::detail
