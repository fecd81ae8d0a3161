#include "evaluation/stein_residuals.hpp"

#include <numbers>

#include "derive/derivation.hpp"
#include "derive/energy_structure.hpp"
#include "harmonium/sampled.hpp"
#include "model/layer.hpp"
#include "util/fail.hpp"
#include "util/random.hpp"

namespace harmonium::detail {
namespace {

constexpr double quarter_turn = std::numbers::pi / 2;

/// p(the column is on | the other units), from the changes in F.
Tensor probabilities_of_states(const Units& units, const Tensor& x, const Tensor& flips) {
  if (units.states > 1) return (-flips).unflatten(1, {-1, units.states}).softmax(2).flatten(1);
  return torch::where(x == 1, flips, -flips).sigmoid();
}

/// All that the residuals need of the model, [3, rows, width]: the rows; the score, the probability of the
/// state or that of a step up; and that of a step down.
Tensor local_view(Model& model, const Tensor& given, Generator& generator) {
  const auto layer = model.modelled_layer();
  const bool exact = is_exact(model);
  const auto v = Derivation(model).off_singular_edges(given);
  const auto h = exact ? Tensor() : infer_hidden(model, v, generator, {.method = "samples"}).draw;
  const auto view = torch::stack({v, torch::zeros_like(v), torch::zeros_like(v)});
  Tensor slopes, flips, up, down;
  for (const auto& [name, units, offset] : layer) {
    const auto own = [&](const Tensor& all) { return all.narrow(-1, offset, units.width()); };
    if (is_continuous(units)) {
      if (!slopes.defined()) slopes = partial_score(model, v, h);
      own(view)[1] = own(slopes);
    } else if (units.discrete()) {
      if (!flips.defined())
        flips = exact ? modelled_flip_differences(model, v) : Derivation(model).modelled_given(v, h).mean();
      own(view)[1] = exact ? probabilities_of_states(units, own(v), own(flips))
                           : (own(flips) - low_state(units)) / (1 - low_state(units));
    } else if (units.counts()) {
      if (!up.defined()) {
        up = (-count_differences(model, v, 1)).sigmoid();
        down = (-count_differences(model, v, -1)).sigmoid();
      }
      own(view).slice(0, 1) = torch::stack({own(up), own(down)});
    } else {
      fail("block '{}' is {}, which has neither a score nor moves to test; compare likelihoods instead", name,
           units.support);
    }
  }
  return view.to(torch::kCPU, torch::kDouble);
}

Tensor spread_of(const Tensor& x) {
  const auto deviation = x.std(0, false);
  return torch::where(deviation > 1e-12 * (1 + x.mean(0).abs()), deviation, 1);
}

/// One block's residuals. `x` is on the line for positive units, and 0 or 1 for discrete ones.
class BlockResiduals {
 public:
  BlockResiduals(const Units& units, const Tensor& view)
      : units_(units),
        x_(units.discrete() ? (view[0] == 1).to(torch::kDouble) : to_line(units, view[0])),
        first_(view[1]),
        second_(view[2]) {
    if (has_chart(units)) first_ = support_of(units).chart->score(x_, first_);
    if (has_domain(units)) first_ = metric(first_) + domain_of(units).divergence(units, x_);
  }

  const Tensor& x() const { return x_; }

  /// For ψ = cos(ω·x + shift), with one ω for each column: the residuals, and their expected squares. Those
  /// of counts follow from detailed balance, by which a step up from x is as likely as one down from x + 1.
  std::pair<Tensor, Tensor> wave(const Tensor& frequencies, double shift) const {
    if (units_.discrete()) return {x_ - first_, first_ * (1 - first_)};
    auto phase = frequencies * (is_angle(units_) ? x_ : x_ - x_.mean(0));
    if (units_.coordinates > 1)
      phase = by_point(units_, phase).sum(2).repeat_interleave(units_.coordinates, 1);
    phase = phase + shift;
    if (!units_.counts())
      return {phase.sin() * metric(frequencies.expand_as(x_)) - phase.cos() * first_, torch::zeros_like(x_)};
    const auto above = (phase + frequencies / 2).cos(), below = (phase - frequencies / 2).cos();
    const auto up = first_ * above, down = second_ * below;
    return {down - up, up * (above - up) + down * (below - down) - 2 * up * down};
  }

  /// The frequencies at which the waves after the leading ones are taken, from long to short.
  std::vector<Tensor> frequencies(Generator& generator) const {
    const auto ones = torch::ones({x_.size(1)}, torch::kDouble);
    if (units_.discrete()) return {};
    if (is_angle(units_)) return {2 * ones, 3 * ones, 5 * ones};
    std::vector<Tensor> all;
    for (const double cycles : {0.5, 1.5, 4.0}) {
      const auto direction = units_.coordinates == 1 ? ones
                                                     : torch::randn(ones.sizes(), generator, torch::kDouble) /
                                                           std::sqrt(units_.coordinates);
      all.push_back(cycles * direction / spread_of(x_));
      // A shorter wave than two steps of a count would repeat a longer one.
      if (units_.counts()) all.back().clamp_max_(0.75 * cycles);
    }
    return all;
  }

 private:
  Tensor metric(const Tensor& y) const {
    return has_domain(units_) ? domain_of(units_).metric(units_, x_, y) : y;
  }

  Units units_;
  Tensor x_;
  Tensor first_;
  Tensor second_;
};

/// Lists of the parts of `SteinResiduals`, to be joined.
struct ResidualLists {
  std::vector<Tensor> values, variances, columns, units, scales, row_variances;

  void add(const std::pair<Tensor, Tensor>& wave, const Tensor& weights, const Tensor& own_columns,
           const Tensor& own_units, bool leading) {
    const auto residuals = wave.first * weights, expected = wave.second * weights.square();
    const auto variance = torch::maximum(residuals.square().mean(0), expected.mean(0)).clamp_min(1e-20);
    values.push_back((residuals / variance.sqrt()).to(torch::kFloat));
    variances.push_back(expected.mean(0) / variance);
    columns.push_back(own_columns);
    units.push_back(own_units);
    if (!leading) return;
    scales.push_back(variance.sqrt());
    row_variances.push_back((expected / variance).to(torch::kFloat));
  }
};

/// The tails of unbounded units are cut at three deviations, which spares the tests their skewness.
Tensor statistic_of(const Units& units, const Tensor& x) {
  if (units.discrete() || is_compact(units)) return x;
  return x.clamp(x.mean(0) - 3 * spread_of(x), x.mean(0) + 3 * spread_of(x));
}

}  // namespace

SteinResiduals stein_residuals(Model& model, const VisibleData& data, Generator& generator) {
  std::vector<Tensor> views, row_weights;
  auto local = generator_on(model.tensor_options().device(), generator);
  for (const auto& rows : torch::arange(data.rows()).split(affordable_batch(model, 1000))) {
    const auto [v, weights] = data.batch(rows);
    views.push_back(local_view(model, v, local));
    row_weights.push_back(weights.defined() ? weights.cpu() : torch::ones({rows.size(0)}));
  }
  const auto view = torch::cat(std::exchange(views, {}), 1);
  if (const auto place = first_marked(~view.isfinite().all(0)))
    fail("the model's score or flips are not finite at row {}; look at that row, or try --dtype float64",
         place->first);

  SteinResiduals result;
  result.weights = torch::cat(row_weights).to(torch::kDouble).unsqueeze(1);
  ResidualLists leading, rest;
  std::vector<Tensor> statistics;
  int64_t column = 0, unit = 0, count = 0;
  for (const auto& [name, units, offset] : model.modelled_layer()) {
    const BlockResiduals block(units, view.narrow(2, offset, units.width()));
    const auto places = torch::arange(units.width()), flat = torch::zeros({units.width()}, torch::kDouble);
    const auto columns = column + places.div(units.states, "floor"),
               owners = unit + places.div(units.states * units.coordinates, "floor");
    const auto add = [&](ResidualLists& lists, const Tensor& frequencies, double shift) {
      lists.add(block.wave(frequencies, shift), result.weights, columns, owners, &lists == &leading);
    };
    if (units.coordinates > 1) result.points.push_back({units, count, block.x()});
    if (is_angle(units)) {
      for (const double shift : {quarter_turn, 0.0}) add(leading, flat + 1, shift);
      statistics.insert(statistics.end(), {block.x().cos(), block.x().sin()});
    } else {
      statistics.push_back(statistic_of(units, block.x()));
    }
    add(is_angle(units) ? rest : leading, flat, 0);
    for (const auto& frequencies : block.frequencies(generator)) {
      for (const double shift : {0.0, quarter_turn}) add(rest, frequencies, shift);
    }
    column += units.count();
    unit += units.count() / units.coordinates;
    count += units.width() * (is_angle(units) ? 2 : 1);
  }

  const auto joined = [&](std::vector<Tensor> ResidualLists::* part) {
    auto all = std::exchange(leading.*part, {});
    std::ranges::copy(std::exchange(rest.*part, {}), std::back_inserter(all));
    return torch::cat(all, -1);
  };
  result.values = joined(&ResidualLists::values);
  result.variances = joined(&ResidualLists::variances);
  result.columns = joined(&ResidualLists::columns);
  result.units = joined(&ResidualLists::units);
  result.row_variances = joined(&ResidualLists::row_variances);
  result.residual_scales = joined(&ResidualLists::scales);
  const auto standardised = [](const Tensor& x) {
    return ((x - x.mean(0)) / spread_of(x)).to(torch::kFloat);
  };
  const auto all = torch::cat(statistics, 1), context = view[0].slice(1, width(model.modelled_layer()));
  result.statistics = standardised(all);
  result.statistic_scales = spread_of(all);
  result.context = context.size(1) > 0 ? standardised(context) : context.to(torch::kFloat);
  return result;
}

}  // namespace harmonium::detail
