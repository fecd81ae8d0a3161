#include "applications/tables/column_kinds.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using Kind = Columns::Kind;
constexpr int64_t most_states = 256;

/// One column's part of the step.
struct FittedColumn {
  Kind kind;
  std::vector<double> values{};
  std::vector<std::string> words{};
  bool pooled = false;
  std::vector<double> spikes{};
  std::vector<double> cuts{};
  std::vector<Tensor> knots{};
  double centre = 0;
  double scale = 1;
  double low = -INFINITY;
  double high = INFINITY;
};

/// The cells, with the few at each end moved to the nearest of the rest.
Tensor without_extremes(const Tensor& sorted) {
  const auto few = std::min(fewest_rows_shown - 1, (sorted.numel() - 1) / 4);
  return sorted.clamp(sorted[few], sorted[-1 - few]);
}

/// The cells, with each value that few have replaced by the mean of about ten neighbours.
Tally smoothed(const Tensor& sorted) {
  const Tally tally(without_extremes(sorted));
  const auto x = tally.sorted.clone();
  int64_t first = 0, end = 0;
  for (const auto& [value, count] : Tally(sorted).distinct) {
    end += count;
    if (count < fewest_rows_shown && end - first < 2 * fewest_rows_shown) continue;
    const auto group = x.slice(0, std::exchange(first, end), end);
    group.fill_(count >= fewest_rows_shown ? value : group.mean().item<double>());
  }
  x.slice(0, first).fill_(first > 0 ? x[first - 1].item<double>() : x.mean().item<double>());
  return Tally(x);
}

/// How many cells each bin takes. Bins of equal counts would lump a long tail together, and bins of equal
/// widths would blur a peak, so each takes an equal share of a blend. A value that fills a bin gets its own.
std::vector<int64_t> bin_sizes(const Tally& tally, int64_t most) {
  const auto cells = tally.sorted.numel();
  const auto low = tally.sorted[cells / 1000].item<double>(),
             high = tally.sorted[cells - 1 - cells / 1000].item<double>();
  const double by_width = high > low ? 0.35 / (high - low) : 0, by_count = 0.65 / static_cast<double>(cells);
  for (double share = std::ssize(tally.distinct) <= most ? 0 : 0.1 / static_cast<double>(most);;
       share *= 1.03) {
    std::vector<int64_t> sizes;
    double filled = INFINITY, previous = low;
    for (const auto& [value, count] : tally.distinct) {
      const double own = by_count * static_cast<double>(count), place = std::clamp(value, low, high);
      filled += by_width * (place - std::exchange(previous, place));
      if (filled + own / 2 >= share || own >= share) {
        sizes.push_back(0);
        filled = 0;
      }
      filled += own;
      sizes.back() += count;
    }
    if (std::ssize(sizes) <= most) return sizes;
  }
}

/// The values that at least `fewest` cells have.
FittedColumn fit_states(Kind kind, const TypedColumn& column, const Tally& tally, int64_t fewest) {
  FittedColumn fitted{kind};
  if (fewest == 0 && !column.words.empty()) {
    fitted.words = column.words;
    while (fitted.values.size() < fitted.words.size())
      fitted.values.push_back(static_cast<double>(fitted.values.size()));
    return fitted;
  }
  for (const auto& [value, count] : tally.distinct) {
    fitted.pooled = fitted.pooled || count < fewest;
    if (count < fewest) continue;
    fitted.values.push_back(column.words.empty() ? value : static_cast<double>(fitted.words.size()));
    if (!column.words.empty()) fitted.words.push_back(column.words.at(static_cast<size_t>(value)));
  }
  return fitted;
}

void fit_bins(FittedColumn& fitted, const Tally& cells, int64_t bins) {
  const auto tally = smoothed(cells.sorted);
  fitted.values.clear();
  for (const auto& bin : tally.sorted.split_with_sizes(bin_sizes(tally, bins))) {
    if (!fitted.knots.empty()) fitted.cuts.push_back(((fitted.knots.back()[-1] + bin[0]) / 2).item<double>());
    fitted.knots.push_back(bin.take(
        torch::linspace(0, bin.size(0) - 1, Columns::knots, torch::kDouble).round().to(torch::kLong)));
    fitted.values.push_back((bin[0] + (bin - bin[0]).mean()).item<double>());  // Exact for a single value.
  }
}

/// Up to four values that each hold a twentieth of the cells, and far more than the values beside them.
std::vector<double> spikes_of(const Tally& tally) {
  std::vector<double> spikes;
  const auto& all = tally.distinct;
  for (size_t i = 0; i < all.size() && spikes.size() < 4; ++i) {
    const auto beside = std::max(i > 0 ? all[i - 1].second : 0, i + 1 < all.size() ? all[i + 1].second : 0);
    if (all[i].second >= std::max({2 * fewest_rows_shown, tally.cells() / 20, 4 * beside}))
      spikes.push_back(all[i].first);
  }
  return spikes;
}

/// Round numbers that standardise the cells.
void fit_scale(FittedColumn& fitted, const Tensor& sorted, double step) {
  const auto x = without_extremes(sorted);
  const auto deviation = std::max(step / 2, x.std(false).item<double>());
  const double unit = deviation > 0 ? std::pow(10, std::floor(std::log10(deviation))) : 1;
  fitted.scale = unit * std::max(1.0, std::round(deviation / unit));
  fitted.centre = fitted.scale * std::round(x.mean().item<double>() / fitted.scale * 2) / 2;
}

/// A value that many cells hold at an end of the column is a limit. So is its sign, and 1 for shares.
void fit_limits(FittedColumn& fitted, const Tally& tally) {
  const auto [least, at_least] = tally.distinct.front();
  const auto [most, at_most] = tally.distinct.back();
  if (least >= 0) fitted.low = least > 0 ? std::pow(10, std::floor(std::log10(least)) - 1) : 0;
  if (most <= 0 || (least >= 0 && most <= 1)) fitted.high = most <= 0 ? 0 : 1;
  if (at_least >= fewest_rows_shown) fitted.low = least;
  if (at_most >= fewest_rows_shown) fitted.high = most;
}

FittedColumn fit_number(Kind kind, const TypedColumn& column, Tally tally, int64_t bins) {
  if (kind == Kind::as_it_is) return {kind};
  auto fitted = fit_states(kind, column, tally, fewest_rows_shown);
  if (column.meaning == TypedColumn::Meaning::ordered) {
    if (fitted.words.empty()) return {Kind::category};
    std::vector<double> places;
    for (double place = 0; const auto& [value, count] : tally.distinct)
      places.insert(places.end(), count, count >= fewest_rows_shown ? place++ : NAN);
    tally = Tally(torch::tensor(places, torch::kDouble));
  } else if (constexpr size_t few_levels = 12;
             tally.distinct.size() > few_levels || tally.share_in_groups_of(fewest_rows_shown) < 0.9) {
    fitted = {.kind = kind, .spikes = kind == Kind::real ? spikes_of(tally) : std::vector<double>()};
  }
  fit_limits(fitted, tally);
  if (tally.distinct.front().first > 0) fitted.low = std::max(fitted.low, column.step);
  const auto rest =
      tally.sorted.masked_select(~torch::isin(tally.sorted, torch::tensor(fitted.spikes, torch::kDouble)));
  if (rest.numel() < fewest_rows_shown) fitted.spikes.clear();
  kind == Kind::binned ? fit_bins(fitted, tally, bins)
                       : fit_scale(fitted, fitted.spikes.empty() ? tally.sorted : rest, column.step);
  return fitted;
}

/// Why a column cannot be learned from; empty if it can.
std::string flaw_of(const TypedColumn& column, const Tally& tally, const FittedColumn& fitted,
                    bool whole_table) {
  const auto states = std::ssize(fitted.values);
  const bool names_rows = fitted.kind == Kind::category && !column.overruled && states > 20 &&
                          10 * std::ssize(tally.distinct) > 9 * tally.cells();
  if (column.meaning == TypedColumn::Meaning::identifier || names_rows) return "looks like an identifier";
  if (states >= most_states + (fitted.pooled ? 0 : 1))
    return fmt::format("has {} categories, and the limit is {}", states, most_states);
  if ((fitted.kind == Kind::category && states == 0) || (whole_table && tally.cells() < fewest_rows_shown))
    return fmt::format("has too few rows for each value, since a model shows none that under {} rows have",
                       fewest_rows_shown);
  return "";
}

/// Where all the rows of a category lack some column, too surely for chance. `codes` are the model's.
Tensor find_empty_rules(const Columns& columns, const Tensor& codes, const Tensor& holes) {
  std::vector<int64_t> rules;
  const auto missing = holes.to(torch::kDouble);
  for (int64_t other = 0; other < columns.count() && holes.any().item<bool>(); ++other) {
    if (columns.kind(other) != Kind::category) continue;
    const auto known = (~codes.select(1, other).isnan()).nonzero().flatten();
    const auto states = codes.select(1, other).take(known).to(torch::kLong);
    const auto sizes = states.bincount({}, columns.states(other)).to(torch::kDouble).unsqueeze(1);
    const auto empty = torch::zeros({sizes.size(0), holes.size(1)}, torch::kDouble)
                           .index_add_(0, states, missing.index_select(0, known));
    // The chance that so many rows, picked at random, all lack the column.
    const auto log_ways = [&](const Tensor& of) {
      return (of + 1).lgamma() - (of - sizes + 1).clamp_min(1).lgamma();
    };
    const auto log_chance = log_ways(empty.sum(0)) - log_ways(sizes.sum());
    const auto found = (empty == sizes) & (log_chance < std::log(1e-4 / static_cast<double>(empty.numel())));
    for (const auto& place :
         found.slice(0, 0, columns.is_pooled(other) ? -1 : found.size(0)).nonzero().unbind())
      rules.insert(rules.end(), {place[1].item<int64_t>(), other, place[0].item<int64_t>()});
  }
  return torch::tensor(rules, torch::kLong).view({std::ssize(rules) / 3, 3});
}

/// Appends a column to the lists from which the step's arrays are stacked.
void add_column(std::map<std::string, std::vector<Tensor>>& parts, const TypedColumn& column,
                const FittedColumn& fitted) {
  const auto number = [](auto value) { return torch::full({}, static_cast<double>(value), torch::kDouble); };
  const auto padded = [](const Tensor& some, double filler) {
    return torch::constant_pad_nd(some.transpose(0, -1), {0, most_states - some.size(0)}, filler)
        .transpose(0, -1);
  };
  const auto knots =
      fitted.knots.empty() ? torch::zeros({1, Columns::knots}, torch::kDouble) : torch::stack(fitted.knots);
  for (const auto& [name, part] :
       NamedTensors{{"kinds", number(fitted.kind)},
                    {"states", number(fitted.values.size())},
                    {"pooled", number(fitted.pooled)},
                    {"decimals", number(column.decimals)},
                    {"steps", number(column.step)},
                    {"centres", number(fitted.centre)},
                    {"scales", number(fitted.scale)},
                    {"lows", number(fitted.low)},
                    {"highs", number(fitted.high)},
                    {"values", padded(torch::tensor(fitted.values, torch::kDouble), 0)},
                    {"cuts", padded(torch::tensor(fitted.cuts, torch::kDouble), INFINITY)},
                    {"knots", padded(knots, 0)}})
    parts[name].push_back(part);
}

}  // namespace

Preprocessing::Step fit_columns(Dataset& data, const DataSpec& spec, Kind numbers) {
  require_table(data);
  require_finite(data, /*allow_holes=*/true);
  if (spec.bins != 0 && (spec.bins < 2 || spec.bins > most_states))
    fail("--bins must be from 2 to {}", most_states);
  // More rows can fill more bins, but imputing takes a time that grows with both.
  const auto most_bins = std::clamp<int64_t>(1'000'000 / data.rows(), 32, 64);
  const auto bins = spec.bins > 0
                        ? spec.bins
                        : std::clamp<int64_t>(std::llround(0.8 * std::sqrt(data.rows())), 8, most_bins);
  const bool whole_table = numbers != Kind::as_it_is;
  Preprocessing::Step step{"columns"};
  std::map<std::string, std::vector<Tensor>> parts;
  std::vector<int64_t> kept;
  std::vector<Tensor> holes;
  for (int64_t place = -1; const auto& column : typed_columns(data, spec, whole_table)) {
    ++place;
    const Tally tally(column.cells);
    const bool category = column.meaning == TypedColumn::Meaning::category;
    auto fitted = tally.distinct.empty() || column.meaning == TypedColumn::Meaning::identifier
                      ? FittedColumn{numbers}
                  : category ? fit_states(Kind::category, column, tally, whole_table ? fewest_rows_shown : 0)
                             : fit_number(numbers, column, tally, bins);
    const auto flaw =
        tally.distinct.empty() ? "has no value in any row" : flaw_of(column, tally, fitted, whole_table);
    if (!flaw.empty() && (data.column_names.empty() || !whole_table))
      fail("{} {}; leave it out with --drop-columns", describe_column(data, place), flaw);
    if (!flaw.empty()) {
      if (!column.overruled || column.meaning != TypedColumn::Meaning::identifier)
        warn(fmt::format("{} {}, so it is left out", describe_column(data, place), flaw));
      continue;
    }
    if (category && fitted.pooled)
      fitted.values.push_back(fitted.words.empty() ? NAN : static_cast<double>(fitted.words.size()));
    add_column(parts, column, fitted);
    Columns::keep_texts(step, "words", std::ssize(kept), fitted.words);
    Columns::keep_texts(step, "format", std::ssize(kept), {column.format});
    if (!fitted.spikes.empty())
      step.arrays[fmt::format("spikes-{}", kept.size())] = torch::tensor(fitted.spikes, torch::kDouble);
    holes.push_back(column.overruled ? torch::zeros({data.rows()}, torch::kBool) : column.cells.isnan());
    kept.push_back(place);
  }
  if (kept.empty()) fail("no column is left for the data; --kinds keeps one that is no identifier");
  const auto widest = std::max<int64_t>(2, torch::stack(parts.at("states")).max().item<int64_t>());
  for (const auto& [name, list] : parts) {
    const auto all = torch::stack(list);
    step.arrays[name] = all.dim() > 1 ? all.slice(1, 0, widest).contiguous() : all;
  }
  if (std::ssize(kept) < data.values.size(1)) data = with_columns(data, kept);
  if (whole_table) {
    const auto rules = find_empty_rules(Columns(step), Columns(step).encode(data), torch::stack(holes, 1));
    if (rules.numel() > 0) step.arrays["empty"] = rules;
  }
  return step;
}

}  // namespace harmonium::detail
