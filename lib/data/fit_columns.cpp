#include <span>

#include "data/columns.hpp"
#include "data/tables/cells.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

using Kind = Columns::Kind;
constexpr int64_t most_states = 256;

/// The values that a column holds, in order, and how often.
struct Tally {
  explicit Tally(const Tensor& cells)
      : sorted(std::get<0>(cells.masked_select(~cells.isnan()).to(torch::kCPU, torch::kDouble).sort())) {
    for (const double value : std::span(sorted.data_ptr<double>(), sorted.numel())) {
      if (distinct.empty() || distinct.back().first != value) distinct.emplace_back(value, 0);
      ++distinct.back().second;
    }
  }

  Tensor sorted;
  std::vector<std::pair<double, int64_t>> distinct;
};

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

/// That the numbers are written with; −1 for many.
int64_t decimals_of(const Tensor& values) {
  for (int64_t decimals = 0; decimals <= 6; ++decimals) {
    if (values.round(decimals).allclose(values, 1e-13, 0)) return decimals;
  }
  return -1;
}

std::map<int64_t, Kind> overruled_kinds(const Dataset& data, const std::vector<std::string>& kinds) {
  std::map<int64_t, Kind> overruled;
  for (const auto& item : kinds) {
    const auto equals = std::min(item.size(), item.rfind('='));
    const auto kind = item.substr(equals);
    if (kind != "=number" && kind != "=category")
      fail("--kinds takes COLUMN=number or COLUMN=category, not '{}'; --drop-columns leaves one out", item);
    const auto column = find_column(data, item.substr(0, equals));
    if (!column)
      fail("--kinds names no column in '{}'; give a number, or one of {}", item, data.column_names);
    overruled[*column] = kind == "=number" ? Kind::binned : Kind::category;
  }
  return overruled;
}

/// Numbers with a stray word among them are more likely damaged than a category.
void require_not_mostly_numbers(const Dataset& data, int64_t column, const Tally& tally) {
  const auto& words = words_of(data, column);
  int64_t numbers = 0;
  for (const auto& [code, count] : tally.distinct)
    numbers += looks_numeric(words.at(static_cast<size_t>(code))) ? count : 0;
  if (2 * numbers <= tally.sorted.numel()) return;
  fail("{} holds numbers and the text {:?}; mend or empty such cells, or give --kinds {}=category",
       describe_column(data, column), *std::ranges::find_if_not(words, looks_numeric),
       data.column_names.empty() ? fmt::to_string(column) : data.column_names[column]);
}

/// Why a column of this kind cannot be learned from; empty if it can.
std::string flaw_of(const Dataset& data, int64_t column, Kind kind, const Tally& tally, bool overruled) {
  const auto states = std::max(std::ssize(tally.distinct), std::ssize(words_of(data, column)));
  if (tally.distinct.empty()) return "has no value in any row";
  if (kind == Kind::category && states > most_states)
    return fmt::format("has {} categories, and the limit is {}", states, most_states);
  const bool names_rows = states > 20 && 10 * std::ssize(tally.distinct) > 9 * tally.sorted.numel();
  return kind == Kind::category && names_rows && !overruled
             ? "differs in nearly every row, like an identifier"
             : "";
}

}  // namespace

Preprocessing::Step fit_columns(Dataset& data, const DataSpec& spec, bool bin_numbers) {
  require_table(data);
  require_finite(data, /*allow_holes=*/true);
  if (spec.bins != 0 && (spec.bins < 2 || spec.bins > most_states))
    fail("--bins must be from 2 to {}", most_states);
  // More rows can fill more bins, but imputing takes a time that grows with both.
  const auto most_bins = std::clamp<int64_t>(1'000'000 / data.rows(), 32, 64);
  const auto bins = spec.bins > 0
                        ? spec.bins
                        : std::clamp<int64_t>(std::llround(0.8 * std::sqrt(data.rows())), 8, most_bins);
  const auto overruled = overruled_kinds(data, spec.kinds);
  Preprocessing::Step step{"columns"};
  std::map<std::string, std::vector<Tensor>> parts;
  std::vector<int64_t> kept;
  for (int64_t column = 0; column < data.values.size(1); ++column) {
    const Tally tally(data.values.select(1, column));
    const auto& words = words_of(data, column);
    auto kind = !words.empty() || (bin_numbers && tally.distinct.size() <= 2) ? Kind::category : Kind::binned;
    if (overruled.contains(column)) kind = overruled.at(column);
    if (kind == Kind::binned) require_numbers(data, column);
    if (kind == Kind::binned && !bin_numbers) kind = Kind::as_it_is;
    if (!words.empty() && !overruled.contains(column)) require_not_mostly_numbers(data, column, tally);
    if (const auto flaw = flaw_of(data, column, kind, tally, overruled.contains(column)); !flaw.empty()) {
      if (data.column_names.empty() || !bin_numbers)
        fail("{} {}; leave it out with --drop-columns", describe_column(data, column), flaw);
      warn(fmt::format("{} {}, so it is left out", describe_column(data, column), flaw));
      continue;
    }
    const auto values = torch::zeros({most_states}, torch::kDouble),
               cuts = torch::full_like(values, INFINITY);
    const auto knots = torch::zeros({most_states, Columns::knots}, torch::kDouble);
    int64_t states = 0;
    if (!words.empty()) {
      for (; states < std::ssize(words); ++states) values[states] = states;
    } else if (kind != Kind::as_it_is) {
      for (const auto& bin :
           tally.sorted.split_with_sizes(bin_sizes(tally, kind == Kind::binned ? bins : most_states))) {
        if (states > 0) cuts[states - 1] = (knots[states - 1][-1] + bin[0]) / 2;
        const auto places = torch::linspace(0, bin.size(0) - 1, Columns::knots, torch::kDouble);
        knots[states] = bin.take(places.round().to(torch::kLong));
        values[states++] = bin[0] + (bin - bin[0]).mean();  // Exact for a single value.
      }
    }
    const auto number = [](auto value) {
      return torch::full({}, static_cast<double>(value), torch::kDouble);
    };
    for (const auto& [name, part] : NamedTensors{{"kinds", number(kind)},
                                                 {"states", number(states)},
                                                 {"decimals", number(decimals_of(tally.sorted))},
                                                 {"values", values},
                                                 {"cuts", cuts},
                                                 {"knots", knots}})
      parts[name].push_back(part);
    Columns::keep_words(step, std::ssize(kept), words);
    kept.push_back(column);
  }
  if (kept.empty()) fail("no column is left for the data");
  const auto widest = std::max<int64_t>(2, torch::stack(parts.at("states")).max().item<int64_t>());
  for (const auto& [name, list] : parts) {
    const auto all = torch::stack(list);
    step.arrays[name] = all.dim() > 1 ? all.slice(1, 0, widest).contiguous() : all;
  }
  if (std::ssize(kept) < data.values.size(1)) data = with_columns(data, kept);
  return step;
}

}  // namespace harmonium::detail
