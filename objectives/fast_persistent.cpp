#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include "harmonium/registry.hpp"
#include "persistent.hpp"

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

  Traits traits() const override {
    auto own = Persistent::traits();
    own.can_be_replayed = false;  // It calls the model's hook, which may do anything.
    return own;
  }

  Draws draw(Model& model, const Batch& batch, Generator& generator) override {
    const torch::NoGradGuard no_gradients;
    const auto parameters = model.parameters();
    // The parameters end as they began, so a graph that holds them stays valid, and must not see a new
    // version.
    std::vector<int64_t> versions;
    const auto put_back = c10::make_scope_exit([&] {
      for (size_t i = 0; i < versions.size(); ++i) {
        auto counter = parameters[weights_[i].position]
                           .copy_(weights_[i].before)
                           .unsafeGetTensorImpl()
                           ->version_counter();
        counter.set_version(versions[i]);
      }
    });
    for (auto& [position, fast, before] : weights_) {
      before = parameters.at(position).clone();
      versions.push_back(parameters.at(position)._version());
      parameters.at(position).add_(fast);
    }
    model.constrain();
    return Persistent::draw(model, batch, generator);
  }

  void after_step(Model& model) override {
    Persistent::after_step(model);
    const auto parameters = model.parameters();
    for (const auto& [position, fast, before] : weights_)
      fast.mul_(decay_).add_(parameters.at(position) - before, gain_);
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    Persistent::prepare(model, data);
    std::set<const c10::TensorImpl*> seen;  // A tied parameter gets one fast weight.
    for (size_t position = 0; const auto& parameter : model.parameters()) {
      if (seen.insert(parameter.unsafeGetTensorImpl()).second) {
        weights_.push_back({position,
                            register_buffer("fast" + std::to_string(position), torch::zeros_like(parameter)),
                            parameter.clone()});
      }
      ++position;
    }
  }

 private:
  struct Weight {
    size_t position;  // among the model's parameters
    Tensor fast;
    Tensor before;  // θ at the last draw
  };

  double decay_;
  double gain_;
  std::vector<Weight> weights_;
};

const bool fpcd_registered = register_objective<FastPersistent>("harmonium/fpcd");

}  // namespace
}  // namespace harmonium::objectives
