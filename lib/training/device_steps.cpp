#include "training/device_steps.hpp"

#include "util/random.hpp"
#include "util/upload.hpp"

namespace harmonium::detail {

DeviceSteps::DeviceSteps(const VisibleData& data, int64_t batches, const torch::TensorOptions& options)
    : data_(data),
      resident_(data.on_device(Accelerator::of(options.device())->free_bytes(options.device()) / 2)),
      generator_(default_generator(options.device()).clone()),
      numbers_(at::empty({batches, 2}, options)),
      cursor_(at::zeros({1}, options.dtype(torch::kLong))),
      after_hook_(options.device(), {}) {
  if (resident_) order_ = cursor_.new_empty({batches, (data.rows() + batches - 1) / batches});
}

void DeviceSteps::start_window(const Tensor& order, const Tensor& numbers, int64_t first_batch) {
  numbers_.copy_(uploaded(numbers, numbers_.options()));
  cursor_.fill_(first_batch);
  if (!resident_) return;
  const auto batches = order_.size(0), rows = order.size(0);
  const auto starts = (torch::arange(batches) * rows).div(batches, "floor").unsqueeze(1);
  order_.copy_(
      uploaded(order.take((starts + torch::arange(order_.size(1))).clamp_max(rows - 1)), order_.options()));
}

void DeviceSteps::start_step(const Tensor& rows, Generator& host) {
  size_ = rows.size(0);
  generator_.set_current_seed(draw_seed(host));
  if (resident_) return;
  const auto fresh = data_.batch(rows);
  const auto [place, is_first] = uploaded_.try_emplace(size_, fresh);
  if (is_first) return;
  place->second.values.copy_(fresh.values);
  if (fresh.weights.defined()) place->second.weights.copy_(fresh.weights);
}

Batch DeviceSteps::batch() const {
  return resident_ ? resident_->batch(order_.index_select(0, cursor_)[0].narrow(0, 0, size_))
                   : uploaded_.at(size_);
}

RepeatedStep& DeviceSteps::step() {
  return steps_.try_emplace(size_, cursor_.device(), generator_).first->second;
}

void DeviceSteps::doubt() {
  for (auto& [size, step] : steps_) step.doubt();
  after_hook_.doubt();
}

}  // namespace harmonium::detail
