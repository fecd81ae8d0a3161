#include <numbers>

#include "families/forms.hpp"
#include "families/registry.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// exp(η₀x + η₁x²): precision −2η₁ and mean η₀/precision.
class Gaussian : public Conditional {
 public:
  explicit Gaussian(const std::vector<Tensor>& natural)
      : precision_(-2 * natural[1]), mean_(natural[0] / precision_) {
    require_positive(precision_, "precision");
  }

  Tensor sample(Generator& generator) const override {
    const auto noise = torch::randn(mean_.sizes(), generator_on(mean_.device(), generator), mean_.options());
    return mean_.detach().addcmul(noise, precision_.detach().rsqrt());
  }
  Tensor log_normaliser() const override {
    return 0.5 * (precision_ * mean_.square() - (precision_ / (2 * std::numbers::pi)).log());
  }
  Tensor expected_statistic(int64_t s) const override {
    return s == 0 ? mean_ : mean_.square() + 1 / precision_;
  }
  Tensor covariance(int64_t i, int64_t j) const override {
    if (j == 0) return 1 / precision_;
    return (i == 0 ? 2 * mean_ : 4 * mean_.square() + 2 / precision_) / precision_;
  }

 private:
  Tensor precision_;
  Tensor mean_;
};

class GaussianFamily : public BuiltInFamily {
 public:
  std::string name() const override { return "Gaussian"; }
  std::string support() const override { return "real"; }
  std::vector<Tensor> statistics(const Tensor& x) const override { return {x, x.square()}; }
  std::vector<double> probe_points() const override { return {0, 0x1p12}; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t /*states*/) const override {
    return std::make_unique<Gaussian>(natural);
  }
  FamilyForms forms(const Naturals& given) const override {
    const auto precision = -2 * given.eta[1], variance = precision.power(-1),
               mean = given.name(given.eta[0] * variance);
    FamilyForms forms{0.5 * (given.eta[0].power(2) * variance - precision.call("log") + log_two_pi(mean)),
                      {mean, mean * mean + variance},
                      [=](int64_t i, int64_t j) {
                        return j == 0 ? variance
                                      : (i == 0 ? 2 * mean : 4 * mean * mean + 2 * variance) * variance;
                      }};
    forms.require_positive(precision, "precision");
    forms.draw = [=](const Var& normal) { return mean + normal * precision.power(-0.5); };
    forms.normal_noise = true;
    return forms;
  }
};

const bool gaussian_registered = register_family(std::make_shared<GaussianFamily>());

}  // namespace
}  // namespace harmonium::detail
