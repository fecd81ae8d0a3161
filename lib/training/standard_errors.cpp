#include "harmonium/inference.hpp"
#include "training/penalties.hpp"
#include "training/sandwich.hpp"
#include "util/fail.hpp"

namespace harmonium {
namespace {

using namespace detail;

constexpr int64_t most_dense_entries = 6000;

Sandwich::Solution solve_densely(const Sandwich& sandwich, const Dataset& data) {
  return sandwich.solve_all(std::max(static_cast<double>(data.rows()), total_weight(data)) / 2);
}

Tensor variances_of(const Sandwich::Solution& solution, const Dataset& data) {
  const auto variances = solution.factor.square().sum(1) / total_weight(data);
  const auto distances = torch::where(variances > 1e-20, solution.offset / variances.sqrt(), 0);
  if (const auto distance = distances.abs().max().item<double>(); distance > 0.5)
    warn(fmt::format(
        "the model is up to {:.2g} standard errors from this loss's minimum on these data, so intervals "
        "are off centre; train on with --epochs 0 --lbfgs 200, and with --keep-zeros in place of a penalty",
        distance));
  const auto seen = solution.seen.square().sum(1);
  if (const auto loose = ((seen > 1e-3) & (seen < 0.99)).sum().item<int64_t>(); loose > 0)
    warn(fmt::format(
        "the data do not determine {} of these quantities, since the parameters can change without changing "
        "the model, as in a rotation of factors; their errors leave that freedom out",
        loose));
  return variances;
}

void require_entries(const Sandwich& sandwich) {
  if (sandwich.entries().count() == 0)
    fail("all the model's parameters are zero, and so fixed; train it first");
}

}  // namespace

NamedTensors standard_errors(Model& model, Objective& objective, const Dataset& data, uint64_t seed) {
  const Sandwich sandwich(model, objective, data, seed);
  require_entries(sandwich);
  if (const auto count = sandwich.entries().count(); count > most_dense_entries)
    fail(
        "the model has {} free entries, and all at once the limit is {}; ask for some, as --entries "
        "and hm.estimate do",
        count, most_dense_entries);
  auto errors = sandwich.entries().variances_of_entries(variances_of(solve_densely(sandwich, data), data));
  for (const auto& [name, error] : errors) error.sqrt_();
  return errors;
}

Tensor standard_errors_of(Model& model, Objective& objective, const Dataset& data, int64_t count,
                          const std::function<NamedTensors(int64_t)>& gradient, uint64_t seed) {
  if (count == 0) return torch::zeros({0}, torch::kDouble);
  const Sandwich sandwich(model, objective, data, seed);
  require_entries(sandwich);
  const auto& entries = sandwich.entries();
  // A dense solution takes one product for each entry, and each quantity takes some dozens.
  constexpr int64_t products = 40;
  const auto dense = entries.count() <= std::min({products * count, most_dense_entries, data.rows() / 2})
                         ? std::optional(solve_densely(sandwich, data))
                         : std::nullopt;
  std::vector<Tensor> variances, offsets, seen_parts;
  for (int64_t k = 0; k < count; ++k) {
    const auto slope = entries.gradient_of(gradient(k));
    const auto [factor, offset, seen] =
        dense ? Sandwich::Solution{slope.matmul(dense->factor), slope.dot(dense->offset),
                                   slope.matmul(dense->seen) / slope.norm()}
              : sandwich.solve_for(slope);
    variances.push_back(factor.square().sum());
    offsets.push_back(offset.sum());
    seen_parts.push_back(seen.norm());
  }
  return variances_of({torch::stack(variances).sqrt().unsqueeze(1), torch::stack(offsets),
                       torch::stack(seen_parts).unsqueeze(1)},
                      data)
      .sqrt();
}

}  // namespace harmonium
