#pragma once

#include "harmonium/derive.hpp"
#include "harmonium/objective.hpp"
#include "harmonium/ranks.hpp"
#include "harmonium/sampling.hpp"

namespace harmonium::objectives {

/// mean F(data) − mean F(samples), with the samples held fixed. A subclass draws them as "samples", and as
/// "weights" if they weigh differently.
class Contrastive : public Objective {
 public:
  explicit Contrastive(const Options& options)
      : steps_(options.size("k", 1)),
        sampler_{.method = options.text("sampler", "auto"),
                 .leapfrog_steps = options.size("leapfrog", SamplerOptions().leapfrog_steps),
                 .temperatures = options.size("temperatures", 1),
                 .least_beta = options.number("least_beta", SamplerOptions().least_beta)} {}

  Traits traits() const override { return {.uses = {"free_energy", "sampler"}, .sum_over_rows = false}; }
  void require(Model& model) const override { sampler_method(model, sampler_); }

  void after_step(Model& /*model*/) override {
    if (ranks::count() > 1) ranks::sum({step_size_.div_(ranks::count())});
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const Batch samples{draws.at("samples"), draws.contains("weights") ? draws.at("weights") : Tensor()};
    const auto energies = free_energy(model, torch::cat({batch.values, samples.values}))
                              .split_with_sizes({batch.values.size(0), samples.values.size(0)});
    return {batch.mean(energies[0]) - samples.mean(energies[1])};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    step_size_ = register_buffer("step_size", fresh_chains(model, data.values.slice(0, 0, 1)).step_size);
  }

  /// Chains at `v`, with the rest of their state filled in.
  Chains fresh_chains(Model& model, const Tensor& v) const {
    Generator unused;
    return advance(model, {v}, 0, unused, sampler_);
  }

  Chains run(Model& model, const Tensor& v, const Tensor& replicas, Generator& generator) {
    auto chains = advance(model, {v, step_size_, replicas}, steps_, generator, sampler_);
    step_size_.copy_(chains.step_size);
    return chains;
  }

 private:
  int64_t steps_;
  SamplerOptions sampler_;
  Tensor step_size_;
};

/// The same with chains that are kept from step to step. Each rank moves its share of them, and learns the
/// others after the step, so that a checkpoint suits any number of ranks.
class Persistent : public Contrastive {
 public:
  explicit Persistent(const Options& options) : Contrastive(options), count_(options.size("chains", 100)) {}

  Draws draw(Model& model, const Batch& /*batch*/, Generator& generator) override {
    const auto v = own_.of(v_);
    const auto replicas = replicas_.defined() ? own_.of(by_temperature(), 1) : Tensor();
    const auto chains = run(model, v, replicas.defined() ? replicas.flatten(0, 1) : replicas, generator);
    v.copy_(chains.v);
    if (replicas.defined()) replicas.copy_(chains.replicas.view_as(replicas));
    return {{"samples", chains.v}};
  }

  void after_step(Model& model) override {
    Contrastive::after_step(model);
    if (ranks::count() == 1) return;
    v_.copy_(ranks::join_parts(own_.of(v_)));
    if (replicas_.defined()) by_temperature().copy_(ranks::join_parts(own_.of(by_temperature(), 1), 1));
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    Contrastive::prepare(model, data);
    ranks::require_one_each(count_, "chains", "--set objective.chains");
    own_ = ranks::share(count_);
    const auto rows = torch::arange(count_, data.values.options().dtype(torch::kLong)) % data.values.size(0);
    const auto chains = fresh_chains(model, data.values.index_select(0, rows));
    v_ = register_buffer("chains", chains.v);
    if (chains.replicas.defined()) replicas_ = register_buffer("replicas", chains.replicas);
  }

 private:
  Tensor by_temperature() const { return replicas_.unflatten(0, {-1, count_}); }

  int64_t count_;
  ranks::Share own_{};
  Tensor v_;
  Tensor replicas_;
};

}  // namespace harmonium::objectives
