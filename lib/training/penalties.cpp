#include "training/penalties.hpp"

#include <numeric>

#include "model/layer.hpp"
#include "rows/row_stream.hpp"
#include "training/symmetric.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// Makes each magnitude `size` smaller by `amount`, but not below zero.
Tensor shortened(const Tensor& x, const Tensor& size, const Tensor& amount) {
  return torch::where(size > amount, x * (1 - amount / size), 0);
}

std::vector<int64_t> group_axes_of(const std::string& name, const Tensor& parameter, bool pairs) {
  if (parameter.dim() < 2 || (pairs && parameter.dim() == 2))
    fail("the groups of '{}' would be single numbers; give it an L1 penalty instead", name);
  if (pairs && parameter.dim() == 4) return {1, 3};
  if (parameter.dim() == 3) return {1};
  std::vector<int64_t> axes(parameter.dim() - 1);
  std::iota(axes.begin(), axes.end(), 1);
  return axes;
}

}  // namespace

double Shrinkage::value(const Tensor& x) const {
  const auto total = [](const Tensor& terms) { return terms.sum(torch::kDouble).item<double>(); };
  return (l2 > 0 ? l2 * total(x.square()) : 0) + (l1 > 0 ? l1 * total(x.abs()) : 0) +
         (group > 0 ? group * total(group_norms(x)) : 0);
}

void Shrinkage::shrink(const Tensor& x, const Tensor& steps) const {
  if (free.defined()) x.mul_(free);
  if (l1 > 0) x.copy_(shortened(x, x.abs(), l1 * steps));
  if (group > 0) x.copy_(shortened(x, group_norms(x), group * steps));
}

Tensor Shrinkage::steepest(const Tensor& x, Tensor gradient) const {
  const auto constant = [&](double strength) { return torch::full({}, strength, x.options()); };
  if (free.defined()) gradient = gradient * free;
  if (l1 > 0)
    gradient =
        torch::where(x == 0, shortened(gradient, gradient.abs(), constant(l1)), gradient + l1 * x.sign());
  if (group == 0) return gradient;
  const auto norms = group_norms(x);
  return torch::where(norms == 0, shortened(gradient, group_norms(gradient), constant(group)),
                      gradient + group * x / norms);
}

void Shrinkage::stop_at_zeros(const Tensor& x, const Tensor& before, const Tensor& steepest_before) const {
  if (free.defined()) x.mul_(free);
  if (l1 > 0) x.masked_fill_(x * torch::where(before == 0, -steepest_before, before) <= 0, 0);
  if (group == 0) return;
  const auto side = torch::where(group_norms(before) == 0, -steepest_before, before);
  x.masked_fill_((x * side).sum(group_axes, true) <= 0, 0);
}

double total_weight(const Dataset& data) {
  return data.weights.defined() ? data.weights.sum(torch::kDouble).item<double>()
                                : static_cast<double>(all_rows(data));
}

Shrinkages shrinkages_of(Model& model, const NamedTensors& trainable, const std::vector<Penalty>& penalties,
                         const Dataset& data) {
  Shrinkages all;
  for (const auto& [name, kind, strength] : penalties) {
    if (const auto parameters = distinct_parameters(model); !parameters.contains(name))
      fail("cannot penalise '{}'; the model's parameters are {}", name, fmt::join(keys(parameters), ", "));
    if (!(strength >= 0) || std::isinf(strength))
      fail("the penalty on '{}' has the strength {}, which must be finite and not negative", name, strength);
    if (!trainable.contains("model/" + name)) continue;
    const auto& parameter = trainable.at("model/" + name);
    const bool pairs = couples_pairs(model, parameter);
    const double for_mean = strength / total_weight(data) / (pairs ? 2 : 1);
    auto& own = all["model/" + name];
    if (kind == Penalty::Kind::l2) own.l2 += for_mean;
    if (kind == Penalty::Kind::l1) own.l1 += for_mean;
    if (kind == Penalty::Kind::keep_zeros) own.free = parameter.detach() != 0;
    if (kind == Penalty::Kind::group) {
      own.group += for_mean;
      own.group_axes = group_axes_of(name, parameter, pairs);
    }
  }
  return all;
}

}  // namespace harmonium::detail
