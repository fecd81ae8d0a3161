#include <fmt/format.h>
#include "families/discrete_family.hpp"
#include "families/flip_sums.hpp"
#include "harmonium/family.hpp"
#include "util/autograd.hpp"
#include "util/random.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {
namespace {

class Categorical : public Conditional, public HasFlipSums {
 public:
  Categorical(const Tensor& logits, int64_t states) : logits_(logits.unflatten(1, {-1, states})) {}

  static FamilyForms forms(const Naturals& given, bool pool = false) {
    const auto count = given.units.count(), states = given.units.states;
    const auto over_states = [&](const std::string& function) {
      return Opaque{function + (pool ? "₀" : ""),
                    {},
                    fmt::format("_{}($0, {}{})", function, states, pool ? ", pool=True" : "")};
    };
    const auto mean = given.name(given.ask(over_states("softmax"), count * states, &Conditional::mean));
    return {given.ask(over_states("logsumexp"), count, &Conditional::log_normaliser),
            {mean},
            [=](int64_t i, int64_t j) {
              const auto p = mean.gather(index_range(i, count, states));
              if (i != j) return -p * mean.gather(index_range(j, count, states));
              return given
                  .ask({"variance", {}}, count, [i](const Conditional& x) { return x.covariance(i, i); })
                  .shown_as(p * (1 - p));
            }};
  }

  Tensor sample(Generator& generator) const override {
    const auto cumulative = logits_.detach().softmax(2).cumsum(2);
    const auto uniform = torch::rand({logits_.size(0), logits_.size(1), 1},
                                     generator_on(logits_.device(), generator), logits_.options());
    // The last boundary is left out, so that rounding cannot carry a draw past the last state.
    const auto state = (cumulative.slice(2, 0, -1) <= uniform).sum(2, true);
    return torch::zeros_like(cumulative).scatter_(2, state, 1).flatten(1);
  }
  Tensor log_normaliser() const override { return logits_.logsumexp(2); }
  Tensor expected_statistic(int64_t /*s*/) const override { return probabilities().flatten(1); }
  Tensor covariance(int64_t i, int64_t j) const override {
    const auto p = probabilities().select(2, i);
    if (i != j) return -p * probabilities().select(2, j);
    // The other states' sum keeps its precision where 1 − p would not.
    return p * (probabilities().slice(2, 0, i).sum(2) + probabilities().slice(2, i + 1).sum(2));
  }

  /// A flip adds log Σ p·exp(±w) over each unit's states, which is a product of small matrices.
  Tensor flip_sums(const Flips& flips) const override {
    // Past this, a probability that underflowed could matter.
    const auto largest_slope = static_cast<double>(threshold(Threshold::largest_direct_weight));
    if (flips.pattern || !(flips.slopes.detach().abs().max().item<double>() < largest_slope)) return {};
    const auto sums = [](const std::vector<Tensor>& in) {
      const auto &p = in[0], &w = in[1], &raised = in[2];
      return torch::where(raised > 0, p.bmm(w.exp()), p.bmm((-w).exp())).log().sum(0);
    };
    const auto chunk = chunk_size(logits_.size(1), (1 << 19) / flips.signs.numel());
    const auto p = probabilities().transpose(0, 1).split(chunk);
    const auto w = flips.slopes.t().unflatten(0, {-1, logits_.size(2)}).split(chunk);
    auto total = torch::zeros_like(flips.signs);
    for (size_t i = 0; i < p.size(); ++i) total = total + recomputed(sums, {p[i], w[i], flips.signs});
    return total;
  }

 private:
  const Tensor& probabilities() const {
    const bool lacks_history =
        logits_.requires_grad() && probabilities_.defined() && !probabilities_.requires_grad();
    if (!probabilities_.defined() || lacks_history) probabilities_ = logits_.softmax(2);
    return probabilities_;
  }

  Tensor logits_;  // [rows, units, states]
  mutable Tensor probabilities_;
};

/// A categorical unit with one more state, which has no column and a logit of 0.
class Pool : public Conditional, public HasFlipSums {
 public:
  Pool(const Tensor& logits, int64_t size) : size_(size), whole_(with_empty_state(logits), size + 1) {}

  static FamilyForms forms(const Naturals& given) { return Categorical::forms(given, /*pool=*/true); }

  Tensor sample(Generator& generator) const override { return without_empty_state(whole_.sample(generator)); }
  Tensor log_normaliser() const override { return whole_.log_normaliser(); }
  Tensor expected_statistic(int64_t s) const override {
    return without_empty_state(whole_.expected_statistic(s));
  }
  Tensor covariance(int64_t i, int64_t j) const override { return whole_.covariance(i + 1, j + 1); }
  Tensor flip_sums(const Flips& flips) const override {
    return flips.pattern ? Tensor() : whole_.flip_sums({with_empty_state(flips.slopes), flips.signs, {}});
  }

 private:
  Tensor with_empty_state(const Tensor& x) const {
    return torch::constant_pad_nd(x.unflatten(1, {-1, size_}), {1, 0}).flatten(1);
  }
  Tensor without_empty_state(const Tensor& x) const {
    return x.unflatten(1, {-1, size_ + 1}).slice(2, 1).flatten(1);
  }

  int64_t size_;
  Categorical whole_;
};

const bool categorical_registered =
    register_family(std::make_shared<DiscreteFamily<Categorical>>("categorical", "one-hot")) &&
    register_family(std::make_shared<DiscreteFamily<Pool>>("max-pooling", "pool"));

}  // namespace
}  // namespace harmonium::detail
