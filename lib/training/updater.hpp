#pragma once

#include "training/penalties.hpp"

namespace harmonium::detail {

/// SGD or Adam with weight decay, penalties and a rate schedule, whose state can be saved by name.
class Updater {
 public:
  Updater(NamedTensors parameters, const TrainOptions& options, Shrinkages shrinkages = {});

  /// Applies and clears the gradients, as step `step` (from 0) of `total`.
  void update(int64_t step, int64_t total);
  /// The same at a given rate. On a GPU that is a scalar there, of the parameters' type, and so is Adam's
  /// count of steps. A graph of the update then stays right as both change.
  void update(const Tensor& rate);
  double rate_at(int64_t step, int64_t total) const;

  void save(NamedTensors& state) const;
  void restore(const NamedTensors& state);

 private:
  /// Of a large matrix whose values and gradients have always been symmetric, only the lower triangle.
  struct Moments {
    Tensor first;
    Tensor second;
    int64_t steps = 0;
    Tensor steps_on_device{};  ///< If it is defined, it alone is up to date.
  };

  void descend(const Tensor& x, const Tensor& gradient, const Shrinkage& shrinkage, Moments& moments,
               const Tensor& rate) const;
  void adam(const Tensor& x, const Tensor& gradient, const Shrinkage& shrinkage, Moments& moments,
            const Tensor& rate) const;
  /// Does nothing and returns false unless the triangle alone will do.
  bool adam_on_triangle(const Tensor& x, const Shrinkage& shrinkage, Moments& moments,
                        const Tensor& rate) const;

  NamedTensors parameters_;
  Shrinkages shrinkages_;
  bool adam_;
  double rate_;
  double momentum_;
  double weight_decay_;
  std::string schedule_;
  std::map<std::string, Moments> moments_;
};

/// Whether weight decay applies to the parameter.
inline bool decays(const Tensor& parameter) { return parameter.dim() >= 2; }

/// Whether the rate at a step depends on the length of the run.
inline bool has_horizon(const std::string& schedule) { return schedule == "linear" || schedule == "cosine"; }

/// Refuses a decay of the moving average that is out of range, or that would be ignored.
void require_average(const TrainOptions& options);
/// Refuses settings out of range, and fills in the defaults that depend on other settings.
TrainOptions resolve(TrainOptions options, int64_t rows);

int64_t batches_per_epoch(int64_t rows, int64_t batch);
/// The whole epochs, from 10 to 1,000, that take about this many steps.
int64_t epochs_for(int64_t steps, int64_t rows, int64_t batch);

}  // namespace harmonium::detail
