#pragma once

#include "contrastive.hpp"

namespace harmonium::objectives {

/// A contrastive objective with chains that are kept from step to step. With a replay buffer, more are kept
/// than a step moves. A chain that is about to move restarts from noise with the probability "restart".
///
/// Each rank moves its share of the chains, and learns the others after the step, so that a checkpoint suits
/// any number of ranks.
class Persistent : public Contrastive {
 public:
  explicit Persistent(const Options& options)
      : Contrastive(options),
        moved_(options.size("chains", 100)),
        count_(options.size("buffer", moved_)),
        restart_(options.number("restart", count_ > moved_ ? 0.05 : 0)) {
    if (count_ < moved_)
      throw Error("option 'buffer' is how many chains are kept, and must be at least 'chains'");
    if (restart_ < 0 || restart_ > 1) throw Error("option 'restart' is a probability, from 0 to 1");
  }

  Traits traits() const override {
    auto own = Contrastive::traits();
    own.can_be_replayed = count_ == moved_ && restart_ == 0;
    return own;
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const auto moved = ranks::share(moved_).size();
    const auto picks =
        count_ == moved_
            ? Tensor()
            : torch::rand({own_.size()}, generator, batch.values.options()).argsort().slice(0, 0, moved);
    Chains chains;
    for (const auto& [part, kept] : kept_)
      chains.*part = (picks.defined() ? own(kept).index_select(1, picks) : own(kept)).flatten(0, 1);
    if (restart_ > 0) {
      const auto restarts = torch::rand({moved, 1}, generator, batch.values.options()) < restart_;
      chains.v = torch::where(restarts, start_chains(model, moved, generator, sampler()).v, chains.v);
    }
    auto draws = run(model, batch, chains, generator);
    for (const auto& [part, kept] : kept_) {
      const auto states = (chains.*part).unflatten(0, {-1, moved});
      picks.defined() ? own(kept).index_copy_(1, picks, states) : own(kept).copy_(states);
    }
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
    ranks::require_one_each(moved_, "chains", "--set objective.chains");
    own_ = ranks::share(count_);
    if (own_.size() < ranks::share(moved_).size())
      throw Error("the replay buffer has too few chains to share among the ranks; raise the option 'buffer'");
    // Chains that restart from noise begin there too, so that training sees the whole way from it.
    auto generator = make_generator(0);
    const auto rows = torch::arange(count_, data.values.options().dtype(torch::kLong)) % data.values.size(0);
    const auto chains = fresh_chains(model, restart_ > 0 ? start_chains(model, count_, generator, sampler()).v
                                                         : data.values.index_select(0, rows));
    for (const auto& [name, part] :
         {std::pair("chains", &Chains::v), {"replicas", &Chains::replicas}, {"hidden", &Chains::hidden}}) {
      if ((chains.*part).defined()) kept_.emplace_back(part, register_buffer(name, chains.*part));
    }
  }

 private:
  /// This rank's chains in a buffer, [temperatures, chains, width].
  Tensor own(const Tensor& buffer) const { return own_.of(buffer.unflatten(0, {-1, count_}), 1); }

  int64_t moved_;  // In a step.
  int64_t count_;  // That are kept.
  double restart_;
  ranks::Share own_{};
  std::vector<std::pair<Tensor Chains::*, Tensor>> kept_;
};

}  // namespace harmonium::objectives
