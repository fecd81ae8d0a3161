#include "families/discrete_family.hpp"
#include "families/flip_sums.hpp"
#include "harmonium/family.hpp"
#include "harmonium/flip_losses.hpp"
#include "kernels/bernoulli.hpp"
#include "util/device.hpp"
#include "util/parallel.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

template <typename T>
Tensor draw_bits(const Tensor& log_odds, Generator& generator) {
  const auto key = draw_seed(generator);
  auto bits = torch::empty_like(log_odds);
  const T* in = log_odds.const_data_ptr<T>();
  T* out = bits.data_ptr<T>();
  const auto size = bits.numel();
  in_parallel((size + kernels::draws_per_task - 1) / kernels::draws_per_task, 4 * size,
              [&](int64_t begin, int64_t end) { kernels::draw_bits(in, size, key, begin, end, out); });
  return bits;
}

Var bit_from_noise(const Var& log_odds, const Var& uniform) {
  return (log_odds.call("sigmoid") - uniform).call("sign").call("relu");
}

class Bernoulli : public Conditional, public HasFlipSums {
 public:
  explicit Bernoulli(Tensor log_odds) : log_odds_(std::move(log_odds)) {}

  static FamilyForms forms(const Naturals& given) {
    auto forms = binomial_forms(1, given);
    forms.draw = std::bind_front(bit_from_noise, given.eta[0]);
    return forms;
  }

  Tensor sample(Generator& generator) const override {
    if (is_host(log_odds_.device())) {
      const auto draw = log_odds_.scalar_type() == torch::kFloat ? draw_bits<float> : draw_bits<double>;
      return draw(log_odds_.detach().contiguous(), generator);
    }
    const auto uniform =
        torch::rand(log_odds_.sizes(), generator_on(log_odds_.device(), generator), log_odds_.options());
    return uniform.lt_(log_odds_.detach().sigmoid());
  }
  // Unlike softplus, these forms keep their higher derivatives at large arguments.
  Tensor log_normaliser() const override {
    return c10::GradMode::is_enabled() ? -torch::log_sigmoid(-log_odds_) : logarithmic_flip_loss(-log_odds_);
  }
  Tensor expected_statistic(int64_t /*s*/) const override { return probability(); }
  Tensor covariance(int64_t /*i*/, int64_t /*j*/) const override {
    return probability() * (-log_odds_).sigmoid();
  }
  Tensor flip_sums(const Flips& flips) const override {
    if (!kernels_allowed()) return {};
    return flips.pattern ? local_softplus_flip_sums(log_odds_, flips)
                         : softplus_flip_sums(log_odds_, flips.slopes, flips.signs, flips.untracked_low);
  }

 private:
  const Tensor& probability() const {
    if (!probability_.defined() || probability_.requires_grad() != log_odds_.requires_grad())
      probability_ = log_odds_.sigmoid();
    return probability_;
  }

  Tensor log_odds_;
  mutable Tensor probability_;
};

/// x = 2b − 1, where b is Bernoulli with log-odds 2η.
class Spin : public Conditional, public HasFlipSums {
 public:
  explicit Spin(const Tensor& field) : field_(field), bit_(2 * field) {}

  static FamilyForms forms(const Naturals& given) {
    const auto& eta = given.eta[0];
    const auto mean = given.name(eta.call("tanh")),
               variance = 4 * (2 * eta).call("sigmoid") * (-2 * eta).call("sigmoid");
    auto forms = FamilyForms::of_mean((2 * eta).softplus() - eta, mean, variance.shown_as(1 - mean * mean));
    forms.draw = [eta](const Var& uniform) { return -1 + 2 * bit_from_noise(2 * eta, uniform); };
    return forms;
  }

  Tensor sample(Generator& generator) const override { return 2 * bit_.sample(generator) - 1; }
  Tensor log_normaliser() const override { return bit_.log_normaliser() - field_; }
  Tensor expected_statistic(int64_t /*s*/) const override { return field_.tanh(); }
  Tensor covariance(int64_t i, int64_t j) const override { return 4 * bit_.covariance(i, j); }
  Tensor flip_sums(const Flips& flips) const override {
    const auto sums = bit_.flip_sums({2 * flips.slopes, flips.signs, flips.pattern, flips.untracked_low});
    return sums.defined() ? sums - flips.signs * flips.slope_sums() : sums;
  }

 private:
  Tensor field_;
  Bernoulli bit_;
};

const bool two_state_registered =
    register_family(std::make_shared<DiscreteFamily<Bernoulli>>("Bernoulli", "binary")) &&
    register_family(std::make_shared<DiscreteFamily<Spin>>("spin Bernoulli", "spin"));

}  // namespace
}  // namespace harmonium::detail
