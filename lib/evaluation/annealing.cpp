#include "evaluation/annealing.hpp"

#include "families/registry.hpp"
#include "model/layer.hpp"
#include "samplers/simple_distribution.hpp"
#include "samplers/steps.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// β·η + (1 − β)·base.
Natural blend(Natural natural, const Natural& base, double beta) {
  for (size_t i = 0; i < natural.size(); ++i) {
    for (size_t s = 0; s < natural[i].size(); ++s)
      natural[i][s] = torch::add(base[i][s] * (1 - beta), natural[i][s], beta);
  }
  return natural;
}

/// An average of valid natural parameters is valid.
Natural averaged(Natural natural) {
  for (auto& block : natural) {
    for (auto& eta : block) eta = eta.mean(0, true);
  }
  return natural;
}

/// Anneals the joint energy, which keeps both conditionals in their families, and sums the hidden units out.
class GibbsPath : public AnnealingPath {
 public:
  GibbsPath(Derivation& derivation, const Batch& data)
      : derivation_(derivation), hidden_base_(averaged(derivation.hidden_natural(data.values))) {
    const auto& model = derivation.model();
    auto generator = make_generator(0);
    chains_ = data.values;
    visible_base_ = averaged(
        derivation.visible_natural(draw_hidden(hidden(derivation.hidden_natural(chains_)), generator)));
    // Discrete visible units start at the data's frequencies, and discrete hidden ones uniform.
    for (size_t i = 0; const auto& [name, units, offset] : model.visible_layer()) {
      const Batch block{data.values.narrow(1, offset, units.width()), data.weights};
      if (units.discrete()) visible_base_[i] = {SimpleDistribution({{name, units}}, block).field()};
      ++i;
    }
    for (size_t i = 0; i < hidden_base_.size(); ++i) {
      if (model.hidden_layer()[i].units.discrete()) hidden_base_[i].front().zero_();
    }
    // The two bases' log-normalisers, which make the whole base sum to 1.
    offset_ = marginalise(marginalise(torch::zeros({1}, chains_.options()), hidden(hidden_base_)),
                          visible(visible_base_));
  }

  Tensor sample_base(int64_t count, Generator& generator) const override {
    auto natural = visible_base_;
    for (auto& block : natural) block.front() = block.front().expand({count, -1});
    return Conditionals(derivation_.model().visible_layer(), visible(natural)).sample(generator);
  }
  void start(const Tensor& v) override { chains_ = v; }

  Tensor step(double from, double to, Generator& generator) override {
    const auto& layer = derivation_.model().visible_layer();
    const auto [rest, natural] = derivation_.marginal(chains_);
    const auto before = hidden(blend(natural, hidden_base_, from));
    const auto after = hidden(blend(natural, hidden_base_, to));
    auto gain =
        (from - to) *
        (rest + inner_product(layer, derivation_.analysis().visible, visible_base_, chains_) + offset_);
    for (size_t i = 0; i < after.size(); ++i)
      gain += (after[i]->log_normaliser() - before[i]->log_normaliser()).sum(1);
    const auto given = derivation_.visible_natural(draw_hidden(after, generator));
    chains_ = Conditionals(layer, visible(blend(given, visible_base_, to))).sample(generator);
    return gain;
  }

  int64_t default_temperatures() const override { return 20'000; }
  double crowding() const override { return 3; }

 private:
  BlockConditionals hidden(const Natural& natural) const {
    return make_conditionals(derivation_.model().hidden_layer(), derivation_.analysis().hidden, natural);
  }
  BlockConditionals visible(const Natural& natural) const {
    return make_conditionals(derivation_.model().visible_layer(), derivation_.analysis().visible, natural);
  }
  Tensor draw_hidden(const BlockConditionals& blocks, Generator& generator) const {
    return blocks.empty() ? chains_.narrow(1, 0, 0)
                          : Conditionals(derivation_.model().hidden_layer(), blocks).sample(generator);
  }

  Derivation& derivation_;
  Natural hidden_base_;
  Natural visible_base_;
  Tensor offset_;
  Tensor chains_;
};

/// F_β = β·F − (1 − β)·log q.
class MarginalPath : public AnnealingPath {
 public:
  MarginalPath(Derivation& derivation, const Batch& data)
      : derivation_(derivation), base_(derivation.model().visible_layer(), data) {}

  Tensor sample_base(int64_t count, Generator& generator) const override {
    return base_.sample(count, generator);
  }
  void start(const Tensor& v) override { chains_ = {v}; }

  Tensor step(double from, double to, Generator& generator) override {
    const auto gain = (from - to) * (with_base_measure(derivation_.free_energy(chains_.v),
                                                       derivation_.model().visible_layer(), chains_.v) +
                                     base_.log_density(chains_.v));
    move({torch::full({1, 1}, to, chains_.v.options()), &base_}, generator);
    return gain;
  }

  int64_t default_temperatures() const override { return 2000; }
  double crowding() const override { return 1.5; }

 protected:
  virtual void move(const Tempering& tempering, Generator& generator) = 0;

  Derivation& derivation_;
  SimpleDistribution base_;
  Chains chains_;
};

class SingleSitePath : public MarginalPath {
 public:
  using MarginalPath::MarginalPath;

 protected:
  void move(const Tempering& tempering, Generator& generator) override {
    single_site_step(derivation_, chains_, tempering, generator);
  }
};

/// The step size follows a few pilot chains whose weights are thrown away. Tuned on the chains that count, it
/// would bias them.
class HamiltonianPath : public MarginalPath {
 public:
  HamiltonianPath(Derivation& derivation, const Batch& data)
      : MarginalPath(derivation, data), scale_(base_.least_deviation()) {}

  void start(const Tensor& v) override {
    auto generator = make_generator(0);
    chains_ = {torch::cat({sample_base(pilots, generator), v}), torch::full({}, 0.3 * scale_, v.options())};
  }
  Tensor step(double from, double to, Generator& generator) override {
    return MarginalPath::step(from, to, generator).slice(0, pilots);
  }

 protected:
  void move(const Tempering& tempering, Generator& generator) override {
    constexpr int64_t leapfrog_steps = 8;
    if (std::ranges::any_of(derivation_.model().visible_layer(), has_steps, &Block::units))
      single_site_step(derivation_, chains_, tempering, generator);
    hamiltonian_step(derivation_, chains_, tempering, generator, leapfrog_steps, pilots);
  }

 private:
  static constexpr int64_t pilots = 8;
  double scale_;
};

}  // namespace

bool anneals_by_blocks(Derivation& derivation) {
  return !derivation.analysis().visible.empty() && !derivation.analysis().order &&
         !std::ranges::all_of(derivation.model().visible_layer(), real_or_positive, &Block::units);
}

std::unique_ptr<AnnealingPath> make_annealing_path(Derivation& derivation, const Batch& data) {
  if (anneals_by_blocks(derivation)) return std::make_unique<GibbsPath>(derivation, data);
  const auto& layer = derivation.model().visible_layer();
  if (std::ranges::all_of(layer, has_steps, &Block::units))
    return std::make_unique<SingleSitePath>(derivation, data);
  return std::make_unique<HamiltonianPath>(derivation, data);
}

}  // namespace harmonium::detail
