#include "util/value_checks.hpp"

#include <ATen/record_function.h>

#include <numeric>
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
  if (timing != nullptr && timing->pending_ == nullptr) return;
  const at::RecordFunctionGuard unrecorded(
      false);  // A check is no part of an energy that calls another model.
  if (timing == nullptr && is_host(values.device()) && values.numel() <= 256 && values.is_contiguous() &&
      values.has_storage() && values.scalar_type() == torch::kFloat) {
    const std::span all(values.const_data_ptr<float>(), values.numel());
    const auto beats = [&](float a, float b) {
      return std::isnan(a) || (which == Extreme::least ? a < b : a > b);
    };
    return judge(std::accumulate(all.begin(), all.end(), all[0],
                                 [&](float best, float x) { return beats(x, best) ? x : best; }));
  }
  auto number = values.detach();
  if (number.dim() > 0) number = which == Extreme::least ? number.min() : number.max();
  if (timing == nullptr) return judge(number.item<double>());
  timing->pending_->add(number, std::move(judge));
}

void PendingChecks::add(Tensor number, Judge judge) {
  numbers_.push_back(std::move(number));
  judges_.push_back(std::move(judge));
}

void PendingChecks::settle() {
  if (judges_.empty()) return;
  const auto judges = std::exchange(judges_, {});
  const auto numbers = torch::stack(std::exchange(numbers_, {})).to(torch::kCPU, torch::kDouble);
  for (size_t i = 0; i < judges.size(); ++i) judges[i](numbers.const_data_ptr<double>()[i]);
}

CheckTiming::CheckTiming(PendingChecks* pending) : pending_(pending), outer_(std::exchange(timing, this)) {}
CheckTiming::~CheckTiming() { timing = outer_; }
bool CheckTiming::immediate() { return timing == nullptr; }

}  // namespace harmonium::detail
