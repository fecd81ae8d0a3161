#include "data/coded_columns.hpp"

#include "data/text/cells.hpp"
#include "data/text/column_format.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

std::string a_few_of(const std::vector<std::string>& items) {
  constexpr size_t most = 8;
  return fmt::format("{}{}", fmt::join(items.begin(), items.begin() + std::min(most, items.size()), ", "),
                     items.size() > most ? ", ..." : "");
}

/// A file spells a category with a word or a number, and two files need not agree on which.
std::optional<int64_t> find_category(const std::map<std::string, int64_t>& known, const std::string& word) {
  const auto number = cell_value(word, '.', false);
  // A leading apostrophe is how a formula was kept as text for a spreadsheet.
  for (const auto& spelling :
       {word, word.starts_with('\'') ? word.substr(1) : word, number ? fmt::to_string(*number) : word}) {
    if (known.contains(spelling)) return known.at(spelling);
  }
  for (const auto& [name, state] : known) {
    if (number && cell_value(name, '.', false) == number) return state;
  }
  return std::nullopt;
}

/// The cells, with each code replaced by what `number_of` makes of its word.
Tensor by_words(const Dataset& data, int64_t column,
                const std::function<double(const std::string&)>& number_of) {
  const auto codes = data.values.select(1, column).to(torch::kCPU, torch::kDouble);
  const auto index = codes.nan_to_num(0).to(torch::kLong);
  const auto& words = words_of(data, column);
  const auto used = index.masked_select(~codes.isnan()).bincount({}, std::ssize(words));
  std::vector<double> numbers;
  for (const auto* count = used.const_data_ptr<int64_t>(); const auto& word : words)
    numbers.push_back(*count++ > 0 ? number_of(word) : 0);
  return torch::where(codes.isnan(), codes, torch::tensor(numbers, torch::kDouble).take(index));
}

}  // namespace

std::optional<Columns> Columns::of(const Preprocessing& preprocessing) {
  const auto& steps = preprocessing.steps();
  return !steps.empty() && steps.front().kind == "columns" ? std::optional(Columns(steps.front()))
                                                           : std::nullopt;
}

std::vector<std::string> Columns::texts(const char* name, int64_t column) const {
  const auto found = step_->arrays.find(fmt::format("{}-{}", name, column));
  if (found == step_->arrays.end()) return {};
  const auto& bytes = found->second;
  const auto parts = split({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}, '\0');
  return {parts.begin(), parts.end()};
}

void Columns::keep_texts(Preprocessing::Step& step, const char* name, int64_t column,
                         const std::vector<std::string>& texts) {
  auto text = fmt::to_string(fmt::join(texts, std::string_view("\0", 1)));
  if (text.empty()) return;
  step.arrays[fmt::format("{}-{}", name, column)] =
      torch::from_blob(text.data(), {std::ssize(text)}, torch::kByte).clone();
}

std::string Columns::format(int64_t column) const {
  const auto found = texts("format", column);
  return found.empty() ? "" : found.front();
}

Tensor Columns::scales() const {
  return step_->arrays.contains("scales") ? array("scales") : torch::ones({count()}, torch::kDouble);
}

Tensor Columns::spikes(int64_t column) const {
  const auto found = step_->arrays.find(fmt::format("spikes-{}", column));
  return found == step_->arrays.end() ? torch::empty({0}, torch::kDouble) : found->second;
}

std::vector<int64_t> Columns::with_spikes() const {
  std::vector<int64_t> found;
  for (int64_t column = 0; column < count(); ++column) {
    if (spikes(column).numel() > 0) found.push_back(column);
  }
  return found;
}

Tensor Columns::empty_rules() const {
  return step_->arrays.contains("empty") ? array("empty") : torch::empty({0, 3}, torch::kLong);
}

Tensor Columns::numbers(const Dataset& data) const {
  auto all = data.values.to(torch::kCPU, torch::kDouble).clone();
  for (int64_t column = 0; column < count(); ++column) {
    if (kind(column) == Kind::category) continue;
    const auto levels = words(column);
    const auto spelling = ColumnFormat::from(format(column));
    const auto number_of = [&](const std::string& word) -> double {
      if (levels.empty()) {
        if (const auto number = spelling.read(word); number || parse<double>(word))
          return number ? *number : parse<double>(word).value_or(0);
        fail("{} holds text, such as {:?}, where the model takes cells like {:?}; mend or empty such cells",
             describe_column(data, column), word, spelling.spell(0));
      }
      const auto level = std::ranges::find(levels, word);
      if (level == levels.end() && !is_pooled(column))
        fail(
            "{} holds the level {:?}, which the training data lacked; they had {}. Respell it, or empty the "
            "cell",
            describe_column(data, column), word, a_few_of(levels));
      return level == levels.end() ? NAN : static_cast<double>(level - levels.begin());
    };
    const auto cells = all.select(1, column);
    if (!words_of(data, column).empty()) {
      cells.copy_(by_words(data, column, number_of));
    } else if (!levels.empty()) {
      for (const auto& cell : cells.unbind()) {
        if (const auto value = cell.item<double>(); !std::isnan(value))
          cell.fill_(number_of(fmt::to_string(value)));
      }
    }
  }
  return all;
}

void Columns::encode_category(const Dataset& data, int64_t column, const Tensor& cells) const {
  auto names = category_names(*this, column);
  if (is_pooled(column)) names.pop_back();
  std::map<std::string, int64_t> known;
  for (int64_t state = 0; const auto& name : names) known[name] = state++;
  const auto& given = words_of(data, column);
  const auto spelling = ColumnFormat::from(type_of(data, column).format);
  std::map<double, double> found;
  auto* cell = cells.data_ptr<double>();
  for (int64_t row = 0; row < cells.size(0); ++row, ++cell) {
    if (std::isnan(*cell)) continue;
    if (!found.contains(*cell)) {
      const auto word = !given.empty()          ? given.at(static_cast<size_t>(*cell))
                        : spelling.date.empty() ? fmt::to_string(*cell)
                                                : spelling.spell(*cell);
      const auto state = find_category(known, word);
      if (!state && !is_pooled(column)) {
        fail(
            "row {}, {} holds the category {:?}, which the training data lacked; they had {}. Respell it, or "
            "empty the cell",
            source_row(data, row), describe_column(data, column), word, a_few_of(names));
      }
      found[*cell] = static_cast<double>(state.value_or(std::ssize(names)));
    }
    *cell = found.at(*cell);
  }
}

Tensor Columns::encode(const Dataset& data) const {
  auto codes = numbers(data).t().contiguous().unbind();
  for (int64_t column = 0; column < count(); ++column) {
    const auto cells = codes[column];
    if (kind(column) == Kind::category) encode_category(data, column, cells);
    if (kind(column) == Kind::binned)
      cells.copy_(torch::where(cells.isnan(), cells, torch::bucketize(cells, array("cuts")[column])));
    if (const auto spike = spikes(column); spike.numel() > 0) {
      const auto which = ((cells.unsqueeze(1) == spike) * torch::arange(1, spike.numel() + 1)).sum(1);
      codes.push_back(torch::where(cells.isnan(), cells, which));
      cells.masked_fill_(which > 0, NAN);
    }
    if (kind(column) == Kind::real) cells.sub_(entry("centres", column)).div_(entry("scales", column));
  }
  return torch::stack(codes, 1);
}

Tensor Columns::decode(const Tensor& codes) const {
  const auto& table = array("values");
  const auto own = codes.slice(1, 0, count()), kinds = array("kinds");
  const auto index = own.nan_to_num(0).clamp(0, table.size(1) - 1).to(torch::kLong);
  auto rows = torch::where((kinds == static_cast<int>(Kind::as_it_is)) | own.isnan(), own,
                           table.t().gather(0, index));
  if (step_->arrays.contains("centres"))
    rows = torch::where(kinds == static_cast<int>(Kind::real), array("centres") + scales() * own, rows);
  for (int64_t extra = count(); const auto column : with_spikes()) {
    const auto which = codes.select(1, extra++).nan_to_num(0).to(torch::kLong),
               cells = rows.select(1, column);
    cells.copy_(torch::where(which > 0, spikes(column).take((which - 1).clamp_min(0)), cells));
  }
  return rows;
}

Tensor Columns::rounded(const Tensor& rows) const {
  auto result = rows.clone();
  for (int64_t column = 0; column < count(); ++column) {
    if (kind(column) != Kind::real && kind(column) != Kind::binned) continue;
    auto x = rows.select(1, column).clamp(entry("lows", column, -INFINITY), entry("highs", column, INFINITY));
    if (const double step = entry("steps", column); step > 0) x = (x / step).round() * step;
    if (const auto decimals = static_cast<int64_t>(entry("decimals", column)); decimals >= 0)
      x = x.round(decimals);
    if (const auto levels = values(column); kind(column) == Kind::real && levels.numel() > 0)
      x = torch::where(x.isnan(), x,
                       levels.take((rows.select(1, column).unsqueeze(1) - levels).abs().argmin(1)));
    result.select(1, column).copy_(x + 0.0);  // The sum turns −0 into 0.
  }
  return result;
}

Tensor Columns::with_empty_cells(const Tensor& rows) const {
  auto result = rows.clone();
  for (const auto& rule : empty_rules().unbind()) {
    const auto other = rule[1].item<int64_t>();
    result.select(1, rule[0].item<int64_t>())
        .masked_fill_(rows.select(1, other) == values(other)[rule[2]], NAN);
  }
  return result;
}

Tensor Columns::possible_states(int64_t column, int64_t width, const Tensor& given) const {
  const auto kept = torch::arange(width) < states(column) - (is_pooled(column) ? 1 : 0);
  auto possible = kept.repeat({given.size(0), 1});
  const auto spiked = with_spikes();
  for (const auto& rule : empty_rules().unbind()) {
    if (rule[1].item<int64_t>() != column) continue;
    const auto extra = std::ranges::find(spiked, rule[0].item<int64_t>());
    const auto witness = extra == spiked.end() ? rule[0].item<int64_t>() : count() + (extra - spiked.begin());
    possible.select(1, rule[2].item<int64_t>()).logical_and_(given.select(1, witness).isnan());
  }
  return torch::where(possible.any(1, true), possible, kept);
}

Tensor Columns::log_density_in_bins(const Dataset& data) const {
  auto total = torch::zeros({data.rows()}, torch::kDouble);
  const auto all = numbers(data);
  for (int64_t column = 0; column < count(); ++column) {
    if (kind(column) != Kind::binned || states(column) < 2) continue;
    const auto x = all.select(1, column).contiguous();
    const auto cuts = array("cuts")[column].slice(0, 0, states(column) - 1), means = values(column);
    const auto scale =
        torch::cat({cuts.slice(0, 0, 1) - means[0], cuts.diff(), means[-1] - cuts.slice(0, -1)})
            .take(torch::bucketize(x, cuts));
    total -= (scale.log() + (x - x.clamp(cuts[0], cuts[-1])).abs() / scale).nan_to_num(0);
  }
  return total;
}

Tensor Columns::quantile(int64_t column, const Tensor& probabilities, const Tensor& levels) const {
  auto p = probabilities.slice(1, 0, states(column)).to(torch::kCPU, torch::kDouble);
  p = p / p.sum(1, true);
  const auto reached = p.cumsum(1), level = levels.unsqueeze(1);
  const auto bin = (reached < level).sum(1, true).clamp_max(p.size(1) - 1);
  const auto place =
      (knots - 1) * (1 - (reached.gather(1, bin) - level) / p.gather(1, bin)).nan_to_num(0).clamp(0, 1);
  const auto below = place.floor().clamp_max(knots - 2);
  const auto index = bin * knots + below.to(torch::kLong), points = array("knots")[column];
  return torch::lerp(points.take(index), points.take(index + 1), place - below).squeeze(1);
}

std::vector<std::string> category_names(const Columns& columns, int64_t column) {
  auto names = columns.words(column);
  for (auto state = std::ssize(names); state < columns.states(column); ++state)
    names.push_back(fmt::to_string(columns.values(column)[state].item<double>()));
  if (columns.is_pooled(column)) names.back() = "(rare)";
  return names;
}

std::vector<std::string> describe_columns(const Preprocessing& preprocessing) {
  const auto columns = Columns::of(preprocessing);
  if (!columns) return {};
  const auto name_of = [&names = preprocessing.column_names()](int64_t column) {
    return names.empty() ? fmt::format("column {}", column) : names[column];
  };
  std::vector<std::string> lines;
  for (int64_t column = 0; column < columns->count(); ++column) {
    const auto kind = columns->kind(column);
    const auto format = ColumnFormat::from(columns->format(column));
    auto& line = lines.emplace_back(name_of(column) + ": ");
    if (kind == Columns::Kind::category) {
      line += fmt::format("category ({})", a_few_of(category_names(*columns, column)));
    } else if (const auto levels = columns->words(column); !levels.empty()) {
      line += fmt::format("ordered ({})", a_few_of(levels));
    } else {
      line += !format.date.empty() ? "date" : columns->is_whole(column) ? "number, whole" : "number";
    }
    if (kind == Columns::Kind::binned) line += fmt::format(", in {} bins", columns->states(column));
    for (const auto& spike : columns->spikes(column).unbind())
      line += ", often " + format.spell(spike.item<double>());
  }
  for (const auto& rule : columns->empty_rules().unbind()) {
    const auto other = rule[1].item<int64_t>();
    lines[rule[0].item<int64_t>()] += fmt::format(", empty where {} is {}", name_of(other),
                                                  category_names(*columns, other)[rule[2].item<int64_t>()]);
  }
  return lines;
}

}  // namespace harmonium::detail
