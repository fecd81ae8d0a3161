#include "harmonium/distribution.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// The logistic loss of telling each row from "ratio" rows of fitted noise, with log Z as a parameter.
class NoiseContrastive : public Objective {
 public:
  explicit NoiseContrastive(const Options& options)
      : ratio_(options.size("ratio", 1)), log_z_(register_parameter("log_z", torch::zeros({}))) {}

  Traits traits() const override { return {.uses = {"free_energy"}, .can_be_replayed = true}; }
  void require(Model& model) const override { require_exact(model); }

  Draws draw(Model& /*model*/, const Batch& batch, Generator& generator) override {
    return {{"noise", noise_->sample(ratio_ * batch.values.size(0), generator)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto rows = batch.values.size(0);
    const auto log_odds =
        log_ratio(model, torch::cat({batch.values, draws.at("noise")})) - log_z_ - std::log(ratio_);
    return {-batch.mean(torch::log_sigmoid(log_odds.slice(0, 0, rows))) -
                torch::log_sigmoid(-log_odds.slice(0, rows)).sum() / rows,
            {{"log_z", log_z_.detach().clone()}}};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    noise_ = fit_distribution(model.visible_layer(), data);
    for (const auto& [name, values] : noise_->state()) register_buffer("noise_" + name, values);
    // The loss is convex in log Z, so bisect for where its slope vanishes.
    auto generator = make_generator(0);
    const auto real = log_ratio(model, data.values) - std::log(ratio_);
    const auto fake = log_ratio(model, noise_->sample(data.values.size(0), generator)) - std::log(ratio_);
    auto low = torch::minimum(real.min(), torch::where(fake.isneginf(), real.min(), fake).min()) -
               20;  // Outside a region.
    auto high = torch::maximum(real.max(), fake.max()) + 20;
    for (int halving = 0; halving < 60; ++halving) {
      log_z_.copy_((low + high) / 2);
      const auto too_high = data.mean((log_z_ - real).sigmoid()) > ratio_ * (fake - log_z_).sigmoid().mean();
      (too_high.item<bool>() ? high : low) = log_z_.clone();
    }
  }

 private:
  /// −F(v) − log q(v).
  Tensor log_ratio(Model& model, const Tensor& v) const {
    return -free_energy(model, v) - noise_->log_density(v);
  }

  int64_t ratio_;
  Tensor log_z_;
  std::unique_ptr<Distribution> noise_;
};

const bool nce_registered = register_objective<NoiseContrastive>("harmonium/nce");

}  // namespace
}  // namespace harmonium::objectives
