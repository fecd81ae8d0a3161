#pragma once

#include "backend/replay.hpp"
#include "rows/visible_data.hpp"

namespace harmonium::detail {

/// What changes from one training step to the next, kept on a GPU so that one graph can serve every step. A
/// window's batches and numbers are uploaded at its start, and a cursor on the device moves through them.
class DeviceSteps {
 public:
  /// The data stay on the device if they take at most half of its free memory.
  DeviceSteps(const VisibleData& data, int64_t batches, const torch::TensorOptions& options);

  /// `numbers` has the learning rate and the weight in the average for each batch.
  void start_window(const Tensor& order, const Tensor& numbers, int64_t first_batch);
  /// Seeds the device's generator from `host`, and uploads the batch unless the data are there.
  void start_step(const Tensor& rows, Generator& host);

  // These read the present step's values on the device.
  Batch batch() const;
  Tensor rate() const { return numbers_.index_select(0, cursor_)[0][0]; }
  Tensor weight_in_average() const { return numbers_.index_select(0, cursor_)[0][1]; }
  void move_on() { cursor_.add_(1); }
  Generator& generator() { return generator_; }

  /// The step, or its part up to a model's hook. Batches have at most two sizes, and each has its own graph.
  RepeatedStep& step();
  RepeatedStep& after_hook() { return after_hook_; }
  void doubt();

 private:
  const VisibleData& data_;
  std::optional<VisibleData> resident_;
  Generator generator_;
  Tensor numbers_;
  Tensor order_;  // [batches, the larger size]
  Tensor cursor_;
  int64_t size_ = 0;
  std::map<int64_t, Batch> uploaded_;
  std::map<int64_t, RepeatedStep> steps_;
  RepeatedStep after_hook_;
};

}  // namespace harmonium::detail
