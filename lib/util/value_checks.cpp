#include "util/value_checks.hpp"

#include <ATen/record_function.h>

#include <span>
#include "harmonium/value_check.hpp"
#include "util/device.hpp"

void harmonium::check_greatest(const Tensor& values, std::function<void(double)> judge) {
  detail::check_value(detail::Extreme::greatest, values, std::move(judge));
}

namespace harmonium::detail {
namespace {

thread_local const CheckTiming* timing = nullptr;

}  // namespace

void check_value(Extreme which, const Tensor& values, Judge judge) {
  if (CheckTiming::dropped()) return;
  // A few numbers are read at once, since each of LibTorch's operations would take longer.
  if (timing == nullptr && is_host(values.device()) && values.numel() <= 1024 && values.is_contiguous() &&
      values.has_storage() && values.scalar_type() == torch::kFloat) {
    const float sign = which == Extreme::least ? -1 : 1;
    float greatest = -INFINITY;
    for (const float x : std::span(values.const_data_ptr<float>(), values.numel())) {
      if (std::isnan(x)) return judge(x);
      greatest = std::max(greatest, which == Extreme::magnitude ? std::abs(x) : sign * x);
    }
    return judge(sign * greatest);
  }
  const at::RecordFunctionGuard unrecorded(
      false);  // A check is no part of an energy that calls another model.
  auto number = values.detach();
  if (which == Extreme::magnitude) {
    const auto [least, greatest] = number.aminmax();
    number = torch::maximum(-least, greatest);
  }
  if (number.dim() > 0) number = which == Extreme::least ? number.min() : number.max();
  if (timing == nullptr) return judge(number.item<double>());
  timing->pending_->add(number.unsqueeze(0), {std::move(judge)});
}

void PendingChecks::add(const Tensor& numbers, const std::vector<Judge>& judges) {
  numbers_.push_back(numbers);
  judges_.insert(judges_.end(), judges.begin(), judges.end());
}

std::pair<Tensor, std::vector<Judge>> PendingChecks::take() {
  const auto parts = std::exchange(numbers_, {});
  return {parts.empty()       ? Tensor()
          : parts.size() == 1 ? parts.front()
                              : torch::cat(parts),
          std::exchange(judges_, {})};
}

void PendingChecks::pass_on() {
  if (timing == nullptr) return settle();
  const auto [numbers, judges] = take();
  if (!judges.empty() && !CheckTiming::dropped()) timing->pending_->add(numbers, judges);
}

void PendingChecks::settle() {
  const auto [numbers, judges] = take();
  if (judges.empty()) return;
  const auto values = numbers.to(torch::kCPU, torch::kDouble);
  for (size_t i = 0; i < judges.size(); ++i) judges[i](values.const_data_ptr<double>()[i]);
}

CheckTiming::CheckTiming(PendingChecks* pending) : pending_(pending), outer_(std::exchange(timing, this)) {}
CheckTiming::~CheckTiming() { timing = outer_; }
bool CheckTiming::immediate() { return timing == nullptr; }
bool CheckTiming::dropped() { return timing != nullptr && timing->pending_ == nullptr; }

}  // namespace harmonium::detail
