// The theorem's terms under the metrics of the units' supports.
#include "derive/derivation.hpp"
#include "families/registry.hpp"
#include "model/domains/region.hpp"
#include "model/layer.hpp"

namespace harmonium::detail {

Layer Derivation::scored_blocks(bool regions) const {
  Layer blocks;
  for (const auto& block : model_.visible_layer()) {
    if (is_region(block.units) == regions && is_scored(model_, block)) blocks.push_back(block);
  }
  return blocks;
}

Derivation& Derivation::on_real_line() {
  if (analysis_->layers || all_units(model_.visible_layer(), is_real)) return *this;
  const auto blocks = scored_blocks(false);
  if (blocks.empty() || (!any_units(blocks, is_curved) && scored_blocks(true).empty())) return *this;
  if (!in_charts_) {
    const auto make = [&](Model& whole) { return view_in_charts(whole, blocks, analysis_->squared_metrics); };
    in_charts_ = std::make_unique<Derivation>(view(-2, make));
  }
  return *in_charts_;
}

Tensor Derivation::to_real_line(const Tensor& v) const {
  return coordinates_of(scored_blocks(false), analysis_->squared_metrics, v);
}

Tensor Derivation::off_singular_edges(const Tensor& v) const {
  const auto& squared = analysis_->squared_metrics;
  return squared.empty() ? v : points_at(scored_blocks(false), squared, to_real_line(v));
}

Tensor Derivation::metric_times(const Tensor& v, const Tensor& x) const {
  auto blocks = split_blocks(model_.visible_layer(), x);
  for (size_t i = 0; const auto& [name, units, offset] : model_.modelled_layer()) {
    const int times = !has_domain(units) ? 0 : analysis_->squared_metrics.contains(offset) ? 2 : 1;
    for (int k = 0; k < times; ++k)
      blocks[i] = domain_of(units).metric(units, v.narrow(1, offset, units.width()), blocks[i]);
    ++i;
  }
  return join_blocks(blocks);
}

/// With G = wI, each term is the plain one times w, and div(G∇F) has ∇w·∇F besides.
ScoreTerms Derivation::region_terms(const Block& block, const Tensor& v, const Tensor& slope) {
  const auto& [name, units, offset] = block;
  std::optional<Derivation> alone;
  if (std::ssize(analysis_->scored) > units.width())
    alone.emplace(view(-4 - offset, [&](Model& whole) { return view_in_charts(whole, {block}, {}); }));
  const auto terms = (alone ? *alone : *this).flat_score_terms(v);
  const auto own = v.narrow(1, offset, units.width());
  auto weight = region_weight(units, own).squeeze(1).clamp_min(0);
  auto along = (region_slope(units, own) * slope.narrow(1, offset, units.width())).sum(1);
  if (analysis_->squared_metrics.contains(offset))
    std::tie(weight, along) = std::pair(weight.square(), 2 * weight * along);
  return {weight * terms.error, weight * terms.variance, weight * terms.curvature + along};
}

ScoreTerms Derivation::unchecked_score_terms(const Tensor& v) {
  const auto regions = scored_blocks(true), others = scored_blocks(false);
  if (regions.empty() && &on_real_line() == this) return flat_score_terms(v);
  const auto& squared = analysis_->squared_metrics;
  const auto t = to_real_line(v), zero = v.new_zeros({v.size(0)});
  auto terms = others.empty() ? ScoreTerms{zero, zero, zero} : on_real_line().flat_score_terms(t);

  // At the points that the coordinates stand for, which keep off a singular edge.
  Tensor inside, gradient;
  const auto at_points = [&]() -> const Tensor& {
    return inside = inside.defined() ? inside : points_at(others, squared, t);
  };
  const auto slope = [&]() -> const Tensor& {
    return gradient = gradient.defined() ? gradient : -force(at_points());
  };
  for (const auto& [name, units, offset] : others) {
    if (has_chart(units))
      terms.curvature =
          terms.curvature + support_of(units).chart->curvature * static_cast<double>(units.width());
    if (!has_domain(units)) continue;
    const auto drift =
        domain_of(units).drift(units, at_points().narrow(1, offset, units.width()), squared.contains(offset));
    if (drift.defined())
      terms.curvature = terms.curvature + (drift * slope().narrow(1, offset, units.width())).sum(1);
  }
  for (const auto& block : regions) {
    const auto own = region_terms(block, at_points(), slope());
    terms = {terms.error + own.error, terms.variance + own.variance, terms.curvature + own.curvature};
  }
  return terms;
}

}  // namespace harmonium::detail
