#include "derive/posterior/joint.hpp"

#include <numbers>

#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"
#include "util/upload.hpp"
#include "util/value_checks.hpp"

namespace harmonium::detail {

using Role = Elimination::Role;

Tensor cholesky_factor(const Tensor& precision, const std::string& block) {
  const auto [factor, faults] = torch::linalg_cholesky_ex(precision);
  // NaN passes, to be reported as divergence.
  const auto flawed = (faults != 0) & precision.detach().isfinite().all(-1).all(-1);
  check_value(Extreme::greatest, flawed.to(precision.dtype()), [block](double any) {
    if (any > 0)
      fail(
          "the joint Gaussian conditional of block '{}' cannot be normalised: its precision must stay "
          "positive definite",
          block);
  });
  return factor;
}

/// One block by itself, with the rest summed out.
class Joint::BlockMarginal : public Conditional {
 public:
  BlockMarginal(std::shared_ptr<const Joint> joint, size_t block)
      : joint_(std::move(joint)), number_(block), block_(joint_->order_->layer[block]) {}

  Tensor sample(Generator& generator) const override {
    return joint_->sample(generator).narrow(1, block_.offset, block_.units.width());
  }
  Tensor log_normaliser() const override { refuse_own_normaliser(block_); }
  Tensor expected_statistic(int64_t s) const override {
    return (joint_->order_->column_groups[number_].gather(joint_->probabilities()) *
            joint_->statistic_in_states(number_, s))
        .sum(1);
  }
  /// The mean of the covariances in the states, and the covariance of the means.
  Tensor covariance(int64_t i, int64_t j) const override {
    const auto p = joint_->order_->unit_groups[number_].gather(joint_->probabilities());
    const auto deviation = [&](int64_t index) {
      const auto states = block_.units.states;
      const auto means = joint_->statistic_in_states(number_, index / states)
                             .unflatten(2, {-1, states})
                             .select(3, index % states);
      return means - (p * means).sum(1, true);
    };
    return (p * (joint_->covariance_in_states(number_, i, j) + deviation(i) * deviation(j))).sum(1);
  }

 private:
  std::shared_ptr<const Joint> joint_;
  size_t number_;
  const Block& block_;
};

Joint::Joint(std::shared_ptr<const Elimination> order, const std::vector<Fit>& fits, const JointTerms& terms)
    : order_(std::move(order)), base_(terms.base), log_masses_(-terms.table), given_(fits.size()) {
  for (size_t block = 0; block < fits.size(); ++block) {
    if (order_->roles[block] != Role::independent) continue;
    auto natural = terms.natural[block];
    for (auto& eta : natural) eta = eta.flatten(0, 1);
    given_[block] = make_conditional(order_->layer[block], fits[block], natural);
    log_masses_ = log_masses_ + order_->unit_groups[block].scatter(
                                    given_[block]->log_normaliser().unflatten(0, {-1, order_->states}));
  }
  if (order_->gaussians) log_masses_ = log_masses_ + add_gaussians(terms);
  // Unlike −∞, this leaves the derivatives finite.
  if (std::ranges::min(order_->states_of) < order_->states)
    log_masses_ = torch::where(possible_states(*order_, base_.device()), log_masses_, -1e30);
}

/// Returns log ∫ exp(η′y − ½y′Py) dy = ½η′P⁻¹η − ½ log det(P/2π) for each group. A gap has P = 2π, and adds
/// nothing.
Tensor Joint::add_gaussians(const JointTerms& terms) {
  const auto& gaussians = order_->gaussians.value();
  constexpr double two_pi = 2 * std::numbers::pi;
  const auto gaps = 1 - by_gaussian_group(*order_, torch::ones({gaussians.places.size()}, base_.options()));
  factor_ = cholesky_factor(terms.precision + torch::diag_embed(two_pi * gaps), order_->gaussian_block());
  whitened_field_ = torch::linalg_solve_triangular(factor_, terms.field.unsqueeze(-1), /*upper=*/false);
  return gaussians.groups.scatter(
      (0.5 * whitened_field_.squeeze(-1).square() - (factor_.diagonal(0, -2, -1) / std::sqrt(two_pi)).log())
          .sum(-1));
}

Tensor Joint::free_energy() const {
  // The derivatives of logsumexp would lose their digits where the masses are large.
  const auto top = log_masses_.detach().amax(1, true);
  return base_ - ((log_masses_ - top).exp().sum(1, true).log() + top).sum({1, 2});
}

const Tensor& Joint::probabilities() const {
  if (!probabilities_.defined() || probabilities_.requires_grad() != log_masses_.requires_grad())
    probabilities_ = log_masses_.softmax(1);
  return probabilities_;
}

Tensor Joint::inverse_factor() const {
  return torch::linalg_solve_triangular(factor_, torch::eye(factor_.size(-1), base_.options()),
                                        /*upper=*/false);
}

/// A block's columns, from [rows, states, Gaussian groups, size].
Tensor Joint::gaussian_part(size_t block, const Tensor& by_group) const {
  int64_t first = 0;
  for (size_t earlier = 0; earlier < block; ++earlier)
    first += order_->roles[earlier] == Role::gaussian ? order_->layer[earlier].units.width() : 0;
  return order_->gaussians.value()
      .places.gather(by_group.flatten(2))
      .narrow(2, first, order_->layer[block].units.width());
}

Tensor Joint::statistic_in_states(size_t block, int64_t s) const {
  const auto& [name, units, offset] = order_->layer[block];
  if (given_[block]) return given_[block]->expected_statistic(s).unflatten(0, {-1, order_->states});
  if (order_->roles[block] == Role::enumerated)
    return table_on(order_->settings, base_.options()).narrow(1, offset, units.width()).unsqueeze(0);
  const auto mean =
      gaussian_part(block, torch::linalg_solve_triangular(factor_.mT(), whitened_field_, /*upper=*/true));
  return s == 0 ? mean : mean.square() + covariance_in_states(block, 0, 0);
}

Tensor Joint::covariance_in_states(size_t block, int64_t i, int64_t j) const {
  if (order_->roles[block] == Role::enumerated) return torch::zeros({}, base_.options());
  if (given_[block]) {
    return given_[block]
        ->covariance(i, j)
        .expand({base_.size(0) * order_->states, order_->layer[block].units.count()})
        .unflatten(0, {-1, order_->states});
  }
  const auto inverse = inverse_factor();
  auto variance = gaussian_part(block, inverse.square().sum(-2));
  if (j == 0) return variance;
  const auto mean = statistic_in_states(block, 0);
  return (i == 0 ? 2 * mean : 4 * mean.square() + 2 * variance) * variance;
}

Tensor Joint::sample(Generator& generator) const {
  auto local = generator_on(base_.device(), generator);
  // The largest of the log-masses, each plus Gumbel noise, has their distribution.
  const auto waits = torch::empty_like(log_masses_, torch::MemoryFormat::Contiguous)
                         .exponential_(1, local)
                         .clamp_min_(1e-30);
  const auto chosen = (log_masses_.detach() - waits.log()).argmax(1, true);
  Tensor gaussian;
  if (order_->gaussians) {
    const auto noise = torch::randn(whitened_field_.sizes(), local, base_.options());
    gaussian = torch::linalg_solve_triangular(factor_.detach().mT(), whitened_field_.detach() + noise,
                                              /*upper=*/true);
  }
  std::vector<Tensor> blocks;
  for (size_t block = 0; block < given_.size(); ++block) {
    const auto in_states = given_[block] ? given_[block]->sample(local).unflatten(0, {-1, order_->states})
                           : order_->roles[block] == Role::gaussian
                               ? gaussian_part(block, gaussian)
                               : statistic_in_states(block, 0).expand({base_.size(0), -1, -1});
    blocks.push_back(in_states.gather(1, order_->column_groups[block].gather(chosen)).squeeze(1));
  }
  return join_blocks(blocks);
}

Conditionals Joint::conditionals() const {
  const auto self = shared_from_this();
  BlockConditionals marginals;
  for (size_t block = 0; block < given_.size(); ++block)
    marginals.push_back(std::make_shared<BlockMarginal>(self, block));
  return {order_->layer, marginals, [self](Generator& generator) { return self->sample(generator); }};
}

}  // namespace harmonium::detail
