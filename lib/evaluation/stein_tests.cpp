#include "evaluation/stein_tests.hpp"

#include "model/supports.hpp"

namespace harmonium::detail {
namespace {

/// From the sums over the rows of some terms, of their squares and of their cubes. Hall's (1992) cubic takes
/// the skewness out of the ratio, which otherwise is far from normal in the tails that matter here.
Tensor normal_scores(const Tensor& sums, const Tensor& squares, const Tensor& cubes, const Tensor& expected) {
  const auto scale = squares.clamp_min(1e-12).sqrt(), t = sums / scale,
             skew = (cubes / scale.pow(3)).clamp(-1, 1);
  const auto z = t + skew * (t.square() / 3 + 1.0 / 6) + skew.square() * t.pow(3) / 27;
  // The variance that the model expects counts only where the rows show clearly less.
  const auto limit = sums.abs() / torch::maximum(0.75 * expected, squares / 2).clamp_min(1e-12).sqrt();
  return z.clamp(-limit, limit);
}

Tensor normal_scores_of(const Tensor& terms, const Tensor& expected) {
  return normal_scores(terms.sum(0), terms.square().sum(0), terms.pow(3).sum(0), expected);
}

/// Within a point, the mean of rₐ·t_b is that of the metric's entry.
void score_pairs_within(const SteinResiduals& all, const SteinResiduals::Points& points,
                        const Tensor& scores) {
  const auto& [units, first, v] = points;
  const auto own = [&](const Tensor& x) { return by_point(units, x.narrow(-1, first, units.width())); };
  const auto r = own(all.values), t = own(all.statistics), r_scale = own(all.residual_scales),
             t_scale = own(all.statistic_scales), places = own(torch::arange(scores.size(0)));
  for (int64_t b = 0; b < units.coordinates; ++b) {
    const auto at_b = [&](const Tensor& x) { return x.narrow(-1, b, 1); };
    const auto axis = torch::zeros_like(v);
    at_b(by_point(units, axis)).fill_(1);
    const auto entries = by_point(units, all.weights * domain_of(units).metric(units, v, axis));
    const auto terms =
        r * at_b(t) + at_b(r) * t - entries * (1 / (r_scale * at_b(t_scale)) + 1 / (at_b(r_scale) * t_scale));
    scores.index_put_({places, at_b(places)}, normal_scores_of(terms, torch::zeros({})).to(scores.dtype()));
  }
}

Tensor squared_distances(const Tensor& x) {
  const auto lengths = x.square().sum(1);
  return (lengths.unsqueeze(1) + lengths).addmm_(x, x.t(), 1, -2);
}

/// Random signs stand for a residual's noise only if many rows carry it.
Tensor rests_on_many_rows(const SteinResiduals& all) {
  const auto squares = all.values.square();
  return (squares.sum(0).square() > 10 * squares.square().sum(0)) & (squares.mean(0) > 0.5);
}

/// Stein's kernel between these rows, [bandwidths, rows, rows], with zeros on the diagonal.
Tensor stein_kernel(const SteinResiduals& all, const Tensor& rows, const Tensor& usable) {
  constexpr int64_t most_groups = 8, bandwidths = 3;
  const auto leading = all.statistics.size(1);
  const auto groups = std::min(most_groups, all.units.max().item<int64_t>() + 1);
  const auto group_of = all.units.remainder(groups);
  const auto r = all.values.index_select(0, rows), t = all.statistics.index_select(0, rows);
  const auto distances = squared_distances(torch::cat({t, all.context.index_select(0, rows)}, 1));
  const auto kernel = torch::zeros({bandwidths, rows.size(0), rows.size(0)}, r.options());
  for (int64_t group = 0; group < groups; ++group) {
    const auto inside = group_of == group;
    const auto own = r.index_select(1, (inside & usable).nonzero().flatten()), products = own.mm(own.t());
    const auto own_statistics = t.index_select(1, inside.slice(0, 0, leading).nonzero().flatten());
    const auto others = leading - own_statistics.size(1) + all.context.size(1);
    // The mean squared distance is twice the number of columns. Each next kernel is half as wide.
    const auto k = (squared_distances(own_statistics) - distances)
                       .div_(static_cast<double>(std::max<int64_t>(1, 2 * others)))
                       .clamp_(-3, 0)
                       .exp_();
    for (const auto& one : kernel.unbind()) {
      one.addcmul_(k, products);
      k.square_().square_().clamp_min_(1e-8);
    }
  }
  kernel.diagonal(0, 1, 2).zero_();
  return kernel;
}

}  // namespace

Tensor residual_scores(const SteinResiduals& residuals) {
  return normal_scores_of(residuals.values, residuals.variances * residuals.values.size(0))
      .to(torch::kDouble);
}

Tensor pair_scores(const SteinResiduals& residuals) {
  const auto& t = residuals.statistics;
  const auto leading = t.size(1);
  const auto r = residuals.values.slice(1, 0, leading), rt = r * t;
  const auto both_ways = [](const Tensor& a, const Tensor& b) {
    const auto sums = a.t().mm(b);
    return sums + sums.t();
  };
  const auto crossed = both_ways(rt, rt);
  const auto variances = both_ways(residuals.row_variances, t.square());
  auto scores = normal_scores(both_ways(r, t), both_ways(r.square(), t.square()) + crossed,
                              both_ways(r.pow(3), t.pow(3)) + 3 * both_ways(rt * r, rt * t),
                              torch::where(variances > 0, variances + crossed, 0));
  for (const auto& points : residuals.points) score_pairs_within(residuals, points, scores);
  const auto columns = residuals.columns.slice(0, 0, leading);
  const auto varies = t.any(0);
  return scores.masked_fill_(~((columns.unsqueeze(1) != columns) & varies.unsqueeze(1) & varies).triu(1),
                             NAN);
}

SignBootstrap bootstrap_signs(const SteinResiduals& residuals, int64_t draws, Generator& generator) {
  constexpr int64_t block = 1000;
  const auto& r = residuals.values;
  const auto usable = rests_on_many_rows(residuals);
  const auto sums = r.new_zeros({draws, r.size(1)});
  auto discrepancies = torch::zeros({}, torch::kDouble);
  for (const auto& rows : torch::randperm(r.size(0), generator).tensor_split(1 + (r.size(0) - 1) / block)) {
    const auto signs = torch::randint(2, {1 + draws, rows.size(0)}, generator, r.options()).mul_(2).sub_(1);
    signs[0].fill_(1);
    sums.addmm_(signs.slice(0, 1), r.index_select(0, rows));
    discrepancies = discrepancies + (signs.matmul(stein_kernel(residuals, rows, usable)) * signs).sum(2);
  }
  return {(sums.abs() / r.norm(2, 0).clamp_min(1e-6)).amax(1).to(torch::kDouble), discrepancies};
}

}  // namespace harmonium::detail
