#include "families/counts.hpp"

#include "families/forms.hpp"
#include "families/registry.hpp"
#include "model/layer.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// exp(ηx)/x!
class Poisson : public Conditional {
 public:
  explicit Poisson(const Tensor& log_rate) : rate_(log_rate.exp()) {}

  Tensor sample(Generator& generator) const override {
    // LibTorch's sampler takes finite rates only. A chain that has run away still shows as a huge count.
    return at::poisson(rate_.detach().nan_to_num(1e15).clamp_max(1e15),
                       generator_on(rate_.device(), generator));
  }
  Tensor log_normaliser() const override { return rate_; }
  Tensor expected_statistic(int64_t /*s*/) const override { return rate_; }
  Tensor covariance(int64_t /*i*/, int64_t /*j*/) const override { return rate_; }

 private:
  Tensor rate_;
};

/// C(n, x)·exp(ηx): the sum of n bits with the same log-odds.
class Binomial : public Conditional {
 public:
  Binomial(Tensor log_odds, double trials) : log_odds_(std::move(log_odds)), trials_(trials) {}

  Tensor sample(Generator& generator) const override {
    const auto p = log_odds_.detach().sigmoid().nan_to_num();
    return at::binomial(torch::full_like(p, trials_), p, generator_on(p.device(), generator));
  }
  Tensor log_normaliser() const override { return -trials_ * torch::log_sigmoid(-log_odds_); }
  Tensor expected_statistic(int64_t /*s*/) const override { return trials_ * log_odds_.sigmoid(); }
  Tensor covariance(int64_t /*i*/, int64_t /*j*/) const override { return mean() * (-log_odds_).sigmoid(); }

 private:
  Tensor log_odds_;
  double trials_;
};

class CountFamily : public BuiltInFamily {
 public:
  CountFamily(std::string support, double limit) : support_(std::move(support)), limit_(limit) {}

  std::string name() const override { return std::isfinite(limit_) ? "binomial" : "Poisson"; }
  std::string support() const override { return support_; }
  Tensor log_base_measure(const Tensor& x) const override {
    const auto poisson = -(x + 1).lgamma();
    return std::isfinite(limit_) ? poisson + std::lgamma(limit_ + 1) - (limit_ + 1 - x).lgamma() : poisson;
  }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t /*states*/) const override {
    if (std::isfinite(limit_)) return std::make_unique<Binomial>(natural.front(), limit_);
    return std::make_unique<Poisson>(natural.front());
  }
  FamilyForms forms(const Naturals& given) const override {
    if (std::isfinite(limit_)) return binomial_forms(limit_, given);
    const auto rate = given.eta[0].call("exp"), mean = given.name(rate);
    return FamilyForms::of_mean(rate, mean, mean);
  }

 private:
  std::string support_;
  double limit_;
};

}  // namespace

std::shared_ptr<const Family> count_family(const std::string& support) {
  const auto limit = count_limit({support, {}});
  return limit ? std::make_shared<CountFamily>(support, *limit) : nullptr;
}

}  // namespace harmonium::detail
