#pragma once

#include "harmonium/training.hpp"

namespace torch::optim {
class Optimizer;
}

namespace harmonium::detail {

/// SGD or Adam with weight decay and a rate schedule, whose state can be saved by name.
class Updater {
 public:
  Updater(NamedTensors parameters, const TrainOptions& options);
  ~Updater();
  Updater(const Updater&) = delete;
  Updater& operator=(const Updater&) = delete;

  /// Applies and clears the gradients, as step `step` (from 0) of `total`.
  void update(int64_t step, int64_t total);

  void save(NamedTensors& state) const;
  void restore(const NamedTensors& state);

 private:
  NamedTensors parameters_;
  bool adam_;
  double rate_;
  double weight_decay_;
  std::string schedule_;
  std::unique_ptr<torch::optim::Optimizer> optimiser_;
};

/// Whether weight decay applies to the parameter.
inline bool decays(const Tensor& parameter) { return parameter.dim() >= 2; }

/// Whether the rate at a step depends on the length of the run.
inline bool has_horizon(const std::string& schedule) { return schedule == "linear" || schedule == "cosine"; }

/// Refuses settings out of range, and fills in the defaults that depend on other settings.
TrainOptions resolve(TrainOptions options, int64_t rows);

int64_t batches_per_epoch(int64_t rows, int64_t batch);

}  // namespace harmonium::detail
