#include "families/forms.hpp"
#include "families/registry.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {
namespace {

void check_shape(const Tensor& shape) {
  // The energy holds 1 − shape, so float32 keeps few digits of a small shape, and none below 6e-8.
  check_value(Extreme::least, shape, [single = shape.scalar_type() == torch::kFloat](double least) {
    if (!single || !(std::abs(least) < 1e-3)) return;
    if (least <= 0) fail("its shape is zero to within the precision of float32; use --dtype float64");
    warn("a Gamma shape is below 1e-3, where float32 loses precision; use --dtype float64");
  });
  require_positive(shape, "shape");
}

/// Through ψ′(a) = ψ′(a + 6) + Σₙ 1/(a + n)², since LibTorch's own is good to nine digits only.
Tensor trigamma(const Tensor& a) {
  return torch::polygamma(1, a + 6) + (a.unsqueeze(2) + torch::arange(6, a.options())).pow(-2).sum(2);
}

/// exp(η₀x + η₁ log x): rate −η₀ and shape 1 + η₁.
class Gamma : public Conditional {
 public:
  explicit Gamma(const std::vector<Tensor>& natural)
      : eta_(natural[0]),
        shape_(natural[1] + torch::scalar_tensor(1, natural[1].options())),
        mean_(-shape_ / eta_) {
    require_positive(eta_, "rate", -1);
    check_shape(shape_);
  }

  Tensor sample(Generator& generator) const override {
    // Small shapes underflow in float32, and a draw of zero would be outside the support.
    const auto unit = at::_standard_gamma(shape_.detach().to(torch::kDouble).expand_as(eta_),
                                          generator_on(eta_.device(), generator));
    const double least = eta_.scalar_type() == torch::kFloat ? std::numeric_limits<float>::min()
                                                             : std::numeric_limits<double>::min();
    return (unit / -eta_.detach()).clamp_min(least).to(eta_.dtype());
  }
  Tensor log_normaliser() const override { return shape_.lgamma() - shape_ * (-eta_).log(); }
  Tensor expected_statistic(int64_t s) const override {
    return s == 0 ? mean_ : shape_.digamma() - (-eta_).log();
  }
  Tensor covariance(int64_t i, int64_t j) const override {
    return j == 0 ? -mean_ / eta_ : i == 0 ? -eta_.reciprocal() : trigamma(shape_);
  }

 private:
  Tensor eta_;  // −rate
  Tensor shape_;
  Tensor mean_;
};

class GammaFamily : public BuiltInFamily {
 public:
  std::string name() const override { return "Gamma"; }
  std::string support() const override { return "positive"; }
  std::vector<Tensor> statistics(const Tensor& x) const override { return {x, x.log()}; }
  // ∂E/∂x = rate − (shape − 1)/x: a large x isolates the rate, and a small one the shape.
  std::vector<double> probe_points() const override { return {0x1p16, 0x1p-16}; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t /*states*/) const override {
    return std::make_unique<Gamma>(natural);
  }
  FamilyForms forms(const Naturals& given) const override {
    // The rate is printed whole, and not with a factor taken out.
    const auto rate = (-given.eta[0]).shown_as(-given.eta[0]), shape = 1 + given.eta[1],
               mean = given.name(shape / rate);
    const auto of_shape = [=](const char* name, Tensor (*function)(const Tensor&), const char* python) {
      const Opaque call{name, [=](const auto& x) { return function(x[0]); }, python, /*entrywise=*/true};
      return shape.with(opaque(*shape.program, call, {shape}, shape.expr.width));
    };
    FamilyForms forms{
        of_shape("log Γ", at::lgamma, "torch.lgamma($0)") - shape * rate.call("log"),
        {mean, of_shape("ψ", at::digamma, "torch.digamma($0)") - rate.call("log")},
        [=](int64_t i, int64_t j) {
          return j == 0 ? mean / rate : i == 0 ? rate.power(-1) : of_shape("ψ′", trigamma, "_trigamma($0)");
        }};
    forms.require_positive(-given.eta[0], "rate");
    forms.requirements.push_back({shape, check_shape});
    return forms;
  }
};

const bool gamma_registered = register_family(std::make_shared<GammaFamily>());

}  // namespace
}  // namespace harmonium::detail
