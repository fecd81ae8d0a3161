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
        sampler_{.method = options.text("sampler", "auto"),
                 .leapfrog_steps = options.size("leapfrog", SamplerOptions().leapfrog_steps),
                 .temperatures = options.size("temperatures", 1),
                 .least_beta = options.number("least_beta", SamplerOptions().least_beta)},
        inference_{options.text("inference", "auto"), options.integer("sweeps", 0)} {}

  Traits traits() const override {
    return {
        .uses = {"free_energy", "sampler", "infer_hidden"}, .sum_over_rows = false, .can_be_replayed = true};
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
    return {gap, {{"energy_gap", gap.detach()}}};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    exact_ = is_exact(model);
    step_size_ = register_buffer("step_size", fresh_chains(model, data.values.slice(0, 0, 1)).step_size);
  }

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
  bool exact_ = true;
  Tensor step_size_;
};

/// The same with chains that are kept from step to step. Each rank moves its share of them, and learns the
/// others after the step, so that a checkpoint suits any number of ranks.
class Persistent : public Contrastive {
 public:
  explicit Persistent(const Options& options) : Contrastive(options), count_(options.size("chains", 100)) {}

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    Chains chains;
    for (const auto& [part, kept] : kept_) chains.*part = own(kept).flatten(0, 1);
    auto draws = run(model, batch, chains, generator);
    for (const auto& [part, kept] : kept_) own(kept).copy_((chains.*part).unflatten(0, {-1, own_.size()}));
    return draws;
  }

  void after_step(Model& model) override {
    Contrastive::after_step(model);
    if (ranks::count() == 1) return;
    for (const auto& [part, kept] : kept_) kept.copy_(ranks::join_parts(own(kept), 1).flatten(0, 1));
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    Contrastive::prepare(model, data);
    ranks::require_one_each(count_, "chains", "--set objective.chains");
    own_ = ranks::share(count_);
    const auto rows = torch::arange(count_, data.values.options().dtype(torch::kLong)) % data.values.size(0);
    const auto chains = fresh_chains(model, data.values.index_select(0, rows));
    for (const auto& [name, part] :
         {std::pair("chains", &Chains::v), {"replicas", &Chains::replicas}, {"hidden", &Chains::hidden}}) {
      if ((chains.*part).defined()) kept_.emplace_back(part, register_buffer(name, chains.*part));
    }
  }

 private:
  /// This rank's chains in a buffer, [temperatures, chains, width].
  Tensor own(const Tensor& buffer) const { return own_.of(buffer.unflatten(0, {-1, count_}), 1); }

  int64_t count_;
  ranks::Share own_{};
  std::vector<std::pair<Tensor Chains::*, Tensor>> kept_;
};

}  // namespace harmonium::objectives
