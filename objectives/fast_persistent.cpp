#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include "contrastive.hpp"
#include "harmonium/registry.hpp"

namespace harmonium::objectives {
namespace {

/// FPCD: kept chains run on θ + fast, where fast ← decay·fast + gain·(the last update of θ). The fast weights
/// raise the energy where the chains have just been, which drives them on.
class FastPersistent : public Persistent {
 public:
  explicit FastPersistent(const Options& options)
      : Persistent(options),
        decay_(options.number("fast_decay", 0.95)),
        gain_(options.number("fast_gain", 1)) {
    if (decay_ < 0 || decay_ >= 1) throw Error("option 'fast_decay' must be at least 0 and below 1");
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const torch::NoGradGuard no_gradients;
    const auto parameters = model.parameters();
    const auto put_back = c10::make_scope_exit([&] {
      for (size_t i = 0; i < parameters.size(); ++i) parameters[i].copy_(before_[i]);
    });
    for (size_t i = 0; i < parameters.size(); ++i) {
      before_[i].copy_(parameters[i]);
      parameters[i].add_(fast_[i]);
    }
    model.constrain();
    return Persistent::draw(model, batch, generator);
  }

  void after_step(Model& model) override {
    Persistent::after_step(model);
    const auto parameters = model.parameters();
    for (size_t i = 0; i < parameters.size(); ++i)
      fast_[i].mul_(decay_).add_(parameters[i] - before_[i], gain_);
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    Persistent::prepare(model, data);
    for (const auto& parameter : model.parameters()) {
      fast_.push_back(register_buffer("fast" + std::to_string(fast_.size()), torch::zeros_like(parameter)));
      before_.push_back(parameter.clone());
    }
  }

 private:
  double decay_;
  double gain_;
  std::vector<Tensor> fast_;
  std::vector<Tensor> before_;  // θ at the last draw
};

const bool fpcd_registered = register_objective<FastPersistent>("harmonium/fpcd");

}  // namespace
}  // namespace harmonium::objectives
