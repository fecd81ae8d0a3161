#include <c10/util/ScopeExit.h>
#include <torch/utils.h>

#include "checking/checks.hpp"
#include "derive/derivation.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "util/autograd.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

// Checks of one derivation against another.
namespace harmonium::detail {
namespace {

/// The check by integration reports a p(v|h) that is not.
bool normalisable(Model& model, const Tensor& h) {
  try {
    visible_given(model, h);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Every quantity that has a fast path or, with `all`, any path.
NamedTensors quantities(Model& model, const Explanation& routes, const Tensor& v, const Tensor& h, bool all) {
  const auto wanted = [&](const char* name) {
    return all ? routes.routes.at(name).path != "refused" : routes.routes.at(name).path == "fast";
  };
  NamedTensors values;
  if (wanted("free_energy")) values["F"] = free_energy(model, v);
  if (wanted("free_energy") && !model.hidden_layer().empty())
    values["E[h|v]"] = hidden_given(model, v).mean();
  if (wanted("visible_given") && normalisable(model, h)) values["E[v|h]"] = visible_given(model, h).mean();
  if (wanted("score")) values["score"] = score(model, v);
  const auto has = [&](auto kind) {
    return std::ranges::any_of(model.modelled_layer(), kind, &Block::units);
  };
  if (wanted("flip_differences") && has(&Units::discrete)) values["flips"] = flip_differences(model, v);
  if (wanted("flip_differences") && has(&Units::counts))
    values["steps"] = count_differences(model, v, -1).nan_to_num(0, 0);
  if (wanted("score_terms")) {
    const auto terms = score_terms(model, v);
    values.insert({{"error", terms.error}, {"variance", terms.variance}, {"curvature", terms.curvature}});
  }
  return values;
}

/// Of a field over one block, within its domain: Σᵢ ∂ᵢ(fieldᵢ), less the part along each point's normal.
Tensor divergence_along(const Block& block, const Tensor& field, const Tensor& x) {
  const auto& [name, units, offset] = block;
  const auto normal = domain_of(units).normal(units, x.detach().narrow(1, offset, units.width()));
  auto total = torch::zeros({x.size(0)}, x.options());
  for (int64_t i = 0; i < units.width(); ++i) {
    const auto slopes = derivative(field.select(1, i), x, false).narrow(1, offset, units.width());
    total += slopes.select(1, i);
    if (normal.defined())
      total -= normal.select(1, i) * by_point(units, slopes * normal).sum(2).select(1, i / units.coordinates);
  }
  return total;
}

}  // namespace

Finding check_theorem(Model& model, const Tensor& v, const Tensor& h) {
  const Differentiating enabled;
  const auto x = variable(v);
  const auto slope = derivative(partial_free_energy(model, x, h), x, true);
  // Σ ½w(∂F)² − w∂²F − w′∂F, where the weight w is v² for positive units and 1 for real ones.
  auto direct = torch::zeros({v.size(0)}, v.options()), scored = torch::zeros_like(v);
  const auto flow = metric_times(model, x, slope);
  for (const auto& [name, units, offset] : model.modelled_layer()) {
    if (has_domain(units)) {
      const auto own = [&](const Tensor& all) { return all.narrow(1, offset, units.width()); };
      direct = direct + 0.5 * (own(slope) * own(flow)).sum(1) -
               divergence_along({name, units, offset}, own(flow), x);
      own(scored).fill_(1);
      continue;
    }
    for (auto i = offset; !has_steps(units) && i < offset + units.width(); ++i) {
      const auto first = slope.select(1, i), second = derivative(first, x, false).select(1, i),
                 own = v.select(1, i);
      const auto plain = 0.5 * first.square() - second;
      direct = direct + (is_positive(units) ? own.square() * plain - 2 * own * first : plain);
      scored.select(1, i).fill_(1);
    }
  }
  const auto terms = partial_score_terms(model, v, h);
  const auto scale =
      std::max(1.0, (terms.error + terms.variance + terms.curvature.abs()).max().item<double>());
  Finding finding;
  finding.compare("score", partial_score(model, v, h), -slope * scored);
  finding.compare("error + variance - curvature", terms.error + terms.variance - terms.curvature, direct,
                  scale);
  return finding;
}

Finding check_paths(Model& model, const Tensor& v, const Tensor& h, Generator& generator,
                    const std::vector<Threshold>& forced) {
  const Differentiating enabled;
  auto& cache = *ModelCache::of(model);
  const auto put_back =
      c10::make_scope_exit([&, general = cache.force_general_path, fast = cache.force_fast_path] {
        cache.force_general_path = general;
        cache.force_fast_path = fast;
      });
  cache.force_fast_path = true;  // It may be the cheaper one at the real size.
  const auto routes = explain(model);
  const auto by_path = [&](bool general, const std::vector<Threshold>& which) {
    const ForcedThresholds forcing(which);
    model.force_general_path(general);
    return quantities(model, routes, v, h, !forced.empty());
  };
  std::vector candidates{by_path(cache.force_general_path, forced)};
  if (candidates.front().empty()) return {.where = {}, .skipped = "there is no fast path"};
  const auto general = by_path(true, {});
  if (!forced.empty()) candidates.push_back(by_path(true, forced));

  Finding finding;
  const auto names = model.named_parameters().keys();
  for (const auto& [name, reference] : general) {
    const auto direction =
        torch::randn(reference.sizes(), generator_on(reference.device(), generator), reference.options());
    const auto expected = derivatives(reference * direction, model.parameters(), false);
    double scale = std::max(1.0, reference.abs().max().item<double>());
    for (const auto& gradient : expected) scale = std::max(scale, gradient.abs().max().item<double>());
    const ForcedThresholds forcing(forced);
    for (const auto& values : candidates) {
      finding.compare(name, values.at(name), reference);
      const auto actual = derivatives(values.at(name) * direction, model.parameters(), false);
      for (size_t i = 0; i < names.size(); ++i)
        finding.compare(fmt::format("d({})/d{}", name, names[i]), as_real(actual[i]), as_real(expected[i]),
                        scale);
    }
  }
  return finding;
}

}  // namespace harmonium::detail
