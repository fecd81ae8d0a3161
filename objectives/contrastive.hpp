#pragma once

#include "harmonium/objective.hpp"
#include "harmonium/ranks.hpp"
#include "harmonium/sampled.hpp"
#include "harmonium/sampling.hpp"

namespace harmonium::objectives {

/// mean F(data) − mean F(samples), with the samples held fixed. A subclass draws them as "samples", and as
/// "weights" if they weigh differently. Where the hidden units are not summed out, F is the partial one, at
/// the chains' own hidden units and at those inferred from the data.
class Contrastive : public Objective {
 public:
  explicit Contrastive(const Options& options)
      : steps_(options.size("k", 1)),
        sampler_(SamplerOptions::from(options)),
        inference_{options.text("inference", "auto"), options.integer("sweeps", 0)},
        energy_penalty_(options.number("energy_penalty", 0)) {
    if (energy_penalty_ < 0) throw Error("option 'energy_penalty' must be 0 or more");
  }

  Traits traits() const override {
    return {.uses = {"free_energy", "sampler", "infer_hidden"},
            .sum_over_rows = false,
            .can_be_replayed = true,
            .sampler = sampler_};
  }
  void require(Model& model) const override { sampler_method(model, sampler_); }

  void after_step(Model& /*model*/) override {
    if (ranks::count() > 1) ranks::sum({step_size_.div_(ranks::count())});
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const Batch samples{draws.at("samples"), draws.contains("weights") ? draws.at("weights") : Tensor()};
    const auto h = exact_ ? Tensor() : torch::cat({draws.at("inferred"), draws.at("hidden")});
    const auto energies = partial_free_energy(model, torch::cat({batch.values, samples.values}), h)
                              .split_with_sizes({batch.values.size(0), samples.values.size(0)});
    const auto gap = batch.mean(energies[0]) - samples.mean(energies[1]);
    if (energy_penalty_ == 0) return {gap, {{"energy_gap", gap.detach()}}};
    // The gap ignores a shift of F, and grows with its scale. This term holds both.
    const auto size = batch.mean(energies[0].square()) + samples.mean(energies[1].square());
    return {gap + energy_penalty_ * size, {{"energy_gap", gap.detach()}, {"energy_size", size.detach()}}};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    exact_ = is_exact(model);
    step_size_ = register_buffer("step_size", fresh_chains(model, data.values.slice(0, 0, 1)).step_size);
  }

  const SamplerOptions& sampler() const { return sampler_; }

  /// Chains at `v`, with the rest of their state filled in.
  Chains fresh_chains(Model& model, const Tensor& v) const {
    auto generator = make_generator(0);
    return advance(model, {v}, 0, generator, sampler_);
  }

  /// Moves the chains on. Those without hidden units of their own must start at the batch.
  Draws run(Model& model, const Batch& batch, Chains& chains, Generator& generator) {
    Inferred inferred;
    if (!exact_) inferred = infer_hidden(model, batch.values, generator, inference_);
    if (!exact_ && !chains.hidden.defined()) chains.hidden = inferred.draw.repeat({sampler_.temperatures, 1});
    chains.step_size = step_size_;
    chains = advance(model, chains, steps_, generator, sampler_);
    step_size_.copy_(chains.step_size);
    if (exact_) return {{"samples", chains.v}};
    return {{"samples", chains.v},
            {"hidden", chains.hidden.narrow(0, 0, chains.v.size(0))},
            {"inferred", inferred.values}};
  }

 private:
  int64_t steps_;
  SamplerOptions sampler_;
  InferenceOptions inference_;
  double energy_penalty_;
  bool exact_ = true;
  Tensor step_size_;
};

}  // namespace harmonium::objectives
