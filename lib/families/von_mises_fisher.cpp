#include <numbers>

#include "families/lattice.hpp"
#include "harmonium/family.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// exp(η·x) on the sphere of d coordinates. With κ = ‖η‖, the cosine t = tanh u between x and η has the
/// density exp(κt)·sechᵈ⁻¹u in u. Integrating by parts gives the moments from those of s = 1 − t², with no
/// division by κ: the mean is aη and the covariance aI + bηη′.
class VonMisesFisher : public Conditional {
 public:
  VonMisesFisher(const Tensor& natural, int64_t coordinates)
      : type_(natural.scalar_type()),
        d_(static_cast<double>(coordinates)),
        eta_(natural.to(torch::kDouble).unflatten(1, {-1, coordinates})),
        kappa_((eta_.square().sum(2, true) + 1e-12).sqrt()),
        lattice_(lattice_for(log_density(), 48, false, tolerance_for(natural), natural.device())) {
    const auto u = lattice_.points(), logits = log_density()(u), weights = logits.softmax(2),
               s = u.cosh().pow(-2);
    const double log_equator =
        std::log(2) + (d_ - 1) / 2 * std::log(std::numbers::pi) - std::lgamma((d_ - 1) / 2);
    log_normaliser_ = logits.logsumexp(2, true) + lattice_.step.log() + log_equator;
    a_ = (weights * s).sum(2, true) / (d_ - 1);
    b_ = (weights * s.square()).sum(2, true) / (d_ * d_ - 1) - a_.square();
  }

  Tensor sample(Generator& generator) const override {
    const auto noise = [&] {
      return torch::randn(eta_.sizes(), generator_on(eta_.device(), generator), eta_.options());
    };
    const auto unit = [](const Tensor& x) { return x / x.norm(2, 2, true); };
    const auto axis = unit(eta_.detach() + 1e-100 * noise()), z = noise(),
               u = draw_from(lattice_, log_density(), generator);
    return result(u.tanh() * axis + unit(z - axis * (z * axis).sum(2, true)) / u.cosh());
  }
  Tensor log_normaliser() const override { return result(log_normaliser_); }
  Tensor expected_statistic(int64_t /*s*/) const override { return result(a_ * eta_); }
  Tensor covariance(int64_t i, int64_t j) const override {
    const auto part = b_ * eta_.narrow(2, i, 1) * eta_.narrow(2, j, 1);
    return result(i == j ? part + a_ : part);
  }

 private:
  LogDensity log_density() const {
    return [this](const Tensor& u) { return kappa_ * u.tanh() - (d_ - 1) * u.cosh().log(); };
  }
  Tensor result(const Tensor& x) const { return x.flatten(1).to(type_); }

  torch::ScalarType type_;
  double d_;
  Tensor eta_;  // [rows, units, coordinates]
  Tensor kappa_;
  Lattice lattice_;
  Tensor log_normaliser_;
  Tensor a_;
  Tensor b_;
};

class VonMisesFisherFamily : public Family {
 public:
  std::string name() const override { return "von Mises–Fisher"; }
  std::string support() const override { return "sphere"; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t states) const override {
    return std::make_unique<VonMisesFisher>(natural.front(), states);
  }
};

const bool von_mises_fisher_registered = register_family(std::make_shared<VonMisesFisherFamily>());

}  // namespace
}  // namespace harmonium::detail
