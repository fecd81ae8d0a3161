#include "families/registry.hpp"

#include "families/by_quadrature.hpp"
#include "families/counts.hpp"
#include "families/truncated_gaussian.hpp"
#include "model/cache.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/value_checks.hpp"

namespace harmonium {
namespace {

auto& families() {
  static std::map<std::pair<std::string, std::string>, std::shared_ptr<const Family>> by_support_and_name;
  return by_support_and_name;
}

bool carries_measure(const Family& family) { return family.log_base_measure(torch::ones({1, 1})).defined(); }

}  // namespace

bool register_family(std::shared_ptr<const Family> family) {
  auto& place = families()[{family->support(), family->name()}];
  place = std::move(family);
  return true;
}

std::vector<std::shared_ptr<const Family>> detail::families_on(const std::string& support) {
  std::vector<std::shared_ptr<const Family>> found;
  for (const auto& [key, family] : families()) {
    if (key.first == support) found.push_back(family);
  }
  if (const auto counts = found.empty() ? count_family(support) : nullptr)
    register_family(found.emplace_back(counts));
  return found;
}

std::vector<std::shared_ptr<const Family>> detail::families_for(const Units& units, bool hidden) {
  if (is_ordered(units)) return {usual_family(units)};
  auto found = families_on(units.support);
  // Visible units on a domain move by HMC, since quadrature for each would cost more.
  if (has_domain(units) && !hidden) return {};
  if (units.support == "interval") found.push_back(tilted_family(units));
  if (is_angle(units)) std::ranges::copy(circular_families(), std::back_inserter(found));
  // Last, since it holds the statistics of several narrower families.
  if (hidden && detail::is_real(units)) found.push_back(double_rectified_family());
  if (!hidden && is_continuous(units))
    std::erase_if(found, [](const auto& family) { return carries_measure(*family); });
  return found;
}

std::shared_ptr<const Family> detail::usual_family(const Units& units) {
  return is_ordered(units) ? tilted_family(units) : families_on(units.support).front();
}

bool detail::has_base_measure(const Units& units) {
  if (units.discrete() || is_ordered(units) || is_continuous(units)) return false;
  const auto found = families_on(units.support);
  if (found.empty()) return false;
  // Asking takes operations on the CPU, which would keep a GPU's step from being replayed.
  thread_local std::map<std::shared_ptr<const Family>, bool> known;
  if (!known.contains(found.front())) known[found.front()] = carries_measure(*found.front());
  return known[found.front()];
}

Tensor detail::with_base_measure(Tensor free_energy, const Layer& layer, const Tensor& v) {
  for (const auto& [name, units, offset] : layer) {
    if (!has_base_measure(units)) continue;
    free_energy =
        free_energy -
        families_on(units.support).front()->log_base_measure(v.narrow(1, offset, units.width())).sum(1);
  }
  return free_energy;
}

Tensor detail::with_step_of_measure(const Tensor& differences, const Units& units, const Tensor& x,
                                    double step) {
  // From the lower of the two counts, μ(x)/μ(x + 1) is x + 1 for Poisson units, and that over n − x for
  // binomial ones.
  const double limit = count_limit(units).value_or(0);
  const auto lower = x.detach() + std::min(step, 0.0);
  const auto rise = is_ordered(units)
                        ? torch::zeros_like(x)
                        : (std::isfinite(limit) ? (lower + 1) / (limit - lower) : lower + 1).log();
  return torch::where((lower >= 0) & (lower < limit), differences + step * rise.nan_to_num(0, 0, 0),
                      INFINITY);
}

bool detail::is_scored(const Model& model, const Block& block) {
  const auto limit = ModelCache::of(model)->scored_columns;
  return has_slope(block.units) && !ModelCache::of(model)->unscored.contains(block.offset) &&
         block.offset < (limit > 0 ? limit : width(model.visible_layer()) - model.context_width());
}

void detail::require_positive(const Tensor& values, const char* name, double factor) {
  // A check that waits is past the place that adds the block's name.
  const auto* subject = CheckTiming::immediate() ? "its" : "a conditional cannot be normalised: its";
  check_value(factor > 0 ? Extreme::least : Extreme::greatest, values, [=](double value) {
    const double least = factor * value;
    if (least <= 0) fail("{} {} reaches {:g}, and must stay positive", subject, name, least + 0.0);
  });
}

}  // namespace harmonium
