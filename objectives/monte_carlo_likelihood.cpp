#include <numbers>

#include "harmonium/clusters.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"
#include "harmonium/sampled.hpp"

namespace harmonium::objectives {
namespace {

/// Geyer and Thompson's Monte Carlo likelihood: F(v) + log Z, with Z by importance sampling. The draws come
/// from Gaussians around each of the data's clusters, and from wide ones around them all, so no chain has to
/// cross from one cluster to another.
///
/// A model that cannot fit the clusters' shapes would give up their weights w for a little likelihood. So the
/// loss adds `balance` times the divergence of the model's masses from w, which a true model makes zero too.
class MonteCarloLikelihood : public Objective {
 public:
  explicit MonteCarloLikelihood(const Options& options)
      : draws_(options.size("draws", 500)), balance_(options.number("balance", 20)) {
    if (!(balance_ >= 0)) throw Error("option 'balance' must be 0 or more");
  }

  Traits traits() const override {
    return {.supports = {"real"}, .uses = {"free_energy"}, .can_be_replayed = true};
  }
  void require(Model& model) const override {
    require_exact(model);
    constexpr int64_t most_columns = 32;
    if (width(model.visible_layer()) > most_columns)
      throw Error("importance sampling fails in more than 32 dimensions");
  }

  Draws draw(Model& /*model*/, const Batch& batch, Generator& generator) override {
    const auto count = means_.size(0), each = std::max<int64_t>(8, draws_ / count);
    const auto noise = torch::randn({count, each, means_.size(2)}, generator, batch.values.options());
    const auto points = means_.baddbmm(noise, roots_).flatten(0, 1);
    // The log-density of each point under each Gaussian, [Gaussians, points].
    const auto log_q = log_scales_ - 0.5 * (points - means_).bmm(inverses_).square().sum(2);
    return {{"points", points},
            {"log_q", log_q.logsumexp(0) + std::log(each)},
            {"cluster", log_q.slice(0, 0, weights_.size(0)).argmax(0)}};
  }

  Loss evaluate(Model& model, const Batch& batch, const Draws& draws) override {
    const auto rows = batch.values.size(0);
    const auto F = free_energy(model, torch::cat({batch.values, draws.at("points")}));
    const auto log_masses = -F.slice(0, rows) - draws.at("log_q"), log_z = log_masses.logsumexp(0);
    const auto& cluster = draws.at("cluster");
    const auto outside = cluster != torch::arange(weights_.size(0), cluster.options()).unsqueeze(1);
    const auto log_shares = (log_masses - log_z).expand_as(outside).masked_fill(outside, -1e4).logsumexp(1);
    const auto imbalance = (torch::xlogy(weights_, weights_) - weights_ * log_shares).sum();
    return {batch.mean(F.slice(0, 0, rows)) + log_z + balance_ * imbalance,
            {{"log_z", log_z}, {"imbalance", imbalance}}};
  }

 protected:
  void prepare(Model& model, const Batch& data) override {
    const Clusters clusters(model.visible_layer(), data);
    const auto x = data.values.cpu().to(torch::kDouble), labels = clusters.of(x);
    const auto centres = clusters.centres().to(x.options()), inside = x - centres.index_select(0, labels);
    const auto d = x.size(1);
    const auto covariance = [&](const Tensor& y) {
      return y.t().mm(y) / y.size(0) + 1e-6 * torch::eye(d, y.options());
    };
    std::vector<Tensor> means, covariances;
    for (const double widening : {1.3, 5.0}) {
      for (int64_t k = 0; k < clusters.count(); ++k) {
        // A few rows of the others keep a small cluster's covariance from being flat.
        const auto own = torch::cat({inside.index({labels == k}), inside.slice(0, 0, 2 * d)});
        means.push_back(centres[k]);
        covariances.push_back(widening * covariance(own));
      }
    }
    for (const double widening : {1.0, 1.5, 3.0, 9.0}) {
      means.push_back(x.mean(0));
      covariances.push_back(widening * covariance(x - x.mean(0)));
    }
    const auto roots = torch::linalg_cholesky(torch::stack(covariances), /*upper=*/true);
    const auto keep = [&](const char* name, const Tensor& values) {
      return register_buffer(name, values.to(data.values.options()).contiguous());
    };
    weights_ = keep("weights", clusters.weights());
    means_ = keep("means", torch::stack(means).unsqueeze(1));
    roots_ = keep("roots", roots);
    inverses_ = keep("inverses", roots.inverse());
    log_scales_ =
        keep("log_scales", -(roots.diagonal(0, 1, 2) * std::sqrt(2 * std::numbers::pi)).log().sum(1, true));
  }

 private:
  int64_t draws_;
  double balance_;
  Tensor weights_;     // [clusters]
  Tensor means_;       // [Gaussians, 1, columns]. The first are those that fit the clusters.
  Tensor roots_;       // Of the covariances.
  Tensor inverses_;    // Of the roots.
  Tensor log_scales_;  // [Gaussians, 1]
};

const bool mcml_registered = register_objective<MonteCarloLikelihood>("harmonium/mcml");

}  // namespace
}  // namespace harmonium::objectives
