#include "families/registry.hpp"
#include "families/truncated_gaussian.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

/// Below zero, Tₛ(x) is this multiple of the statistic s % 2 of −x.
double sign_below(int64_t s) { return s == 0 ? -1 : s == 1 ? 1 : 0; }

/// exp(η₀x + η₁x² + η₂x₊ + η₃x₊²), with x₊ = max(x, 0): a mixture of a truncated Gaussian on each side of
/// zero.
class DoubleRectified : public Conditional {
 public:
  explicit DoubleRectified(const std::vector<Tensor>& natural)
      : above_(truncated_gaussian({natural[0] + natural[2], natural[1] + natural[3]})),
        below_(truncated_gaussian({-natural[0], natural[1]})),
        log_masses_(torch::stack({above_->log_normaliser(), below_->log_normaliser()})),
        shares_(log_masses_.softmax(0).unbind()) {}

  Tensor sample(Generator& generator) const override {
    const auto& share = shares_[0];
    const auto uniform = torch::rand(share.sizes(), generator_on(share.device(), generator), share.options());
    const auto positive = above_->sample(generator);
    return torch::where(uniform < share, positive, -below_->sample(generator));
  }
  Tensor log_normaliser() const override { return log_masses_.logsumexp(0); }
  Tensor expected_statistic(int64_t s) const override {
    return shares_[0] * moment(s)[0] + shares_[1] * moment(s)[1];
  }
  /// Within the sides, and between them.
  Tensor covariance(int64_t i, int64_t j) const override {
    const auto [low, high] = std::minmax({i % 2, j % 2});
    auto total = shares_[0] * (above_->covariance(low, high) +
                               shares_[1] * (moment(i)[0] - moment(i)[1]) * (moment(j)[0] - moment(j)[1]));
    return j < 2 ? total.add(shares_[1] * below_->covariance(low, high), sign_below(i) * sign_below(j))
                 : total;
  }

 private:
  /// E[Tₛ] above zero and below it.
  std::array<Tensor, 2> moment(int64_t s) const {
    auto& known = moments_.at(s % 2);
    if (!known[0].defined() || known[0].requires_grad() != log_masses_.requires_grad())
      known = {above_->expected_statistic(s % 2), below_->expected_statistic(s % 2)};
    return {known[0], sign_below(s) * known[1]};
  }

  std::unique_ptr<Conditional> above_;
  std::unique_ptr<Conditional> below_;
  Tensor log_masses_;
  std::vector<Tensor> shares_;
  mutable std::array<std::array<Tensor, 2>, 2> moments_;
};

class DoubleRectifiedFamily : public BuiltInFamily {
 public:
  std::string name() const override { return "double rectified"; }
  std::string support() const override { return "real"; }
  std::vector<Tensor> statistics(const Tensor& x) const override {
    return {x, x.square(), x.relu(), x.relu().square()};
  }
  std::vector<double> probe_points() const override { return {-0x1p-16, -0x1p12, 0x1p-16, 0x1p12}; }
  std::unique_ptr<Conditional> conditional(const std::vector<Tensor>& natural,
                                           int64_t /*states*/) const override {
    return std::make_unique<DoubleRectified>(natural);
  }
  FamilyForms forms(const Naturals& given) const override {
    const auto& eta = given.eta;
    const auto above = truncated_forms({{eta[0] + eta[2], eta[1] + eta[3]}, given.units, {}});
    const auto below = truncated_forms({{-eta[0], eta[1]}, given.units, {}});
    const auto odds = above.log_normaliser - below.log_normaliser, up = odds.call("sigmoid"),
               down = (-odds).call("sigmoid");
    const auto gap = [=](int64_t s) { return above.moments[s % 2] - sign_below(s) * below.moments[s % 2]; };
    FamilyForms forms{below.log_normaliser + odds.softplus(),
                      {},
                      [=](int64_t i, int64_t j) {
                        const auto [low, high] = std::minmax({i % 2, j % 2});
                        return up * above.covariance(low, high) +
                               sign_below(i) * sign_below(j) * down * below.covariance(low, high) +
                               up * down * gap(i) * gap(j);
                      },
                      above.requirements};
    for (int64_t s = 0; s < 4; ++s)
      forms.moments.push_back(up * above.moments[s % 2] + sign_below(s) * down * below.moments[s % 2]);
    forms.moments[0] = given.name(forms.moments[0]);
    std::ranges::copy(below.requirements, std::back_inserter(forms.requirements));
    return forms;
  }
};

}  // namespace

std::shared_ptr<const Family> double_rectified_family() {
  static const auto family = std::make_shared<DoubleRectifiedFamily>();
  return family;
}

}  // namespace harmonium::detail
