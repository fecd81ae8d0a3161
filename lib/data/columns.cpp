#include "data/columns.hpp"

#include "data/tables/cells.hpp"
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

std::vector<std::string> category_names(const Columns& columns, int64_t column) {
  auto names = columns.words(column);
  for (auto state = std::ssize(names); state < columns.states(column); ++state)
    names.push_back(fmt::to_string(columns.values(column)[state].item<double>()));
  return names;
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

}  // namespace

std::optional<Columns> Columns::of(const Preprocessing& preprocessing) {
  const auto& steps = preprocessing.steps();
  return !steps.empty() && steps.front().kind == "columns" ? std::optional(Columns(steps.front()))
                                                           : std::nullopt;
}

std::vector<std::string> Columns::words(int64_t column) const {
  const auto found = step_->arrays.find(fmt::format("words-{}", column));
  if (found == step_->arrays.end()) return {};
  const auto& bytes = found->second;
  const auto parts = split({static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()}, '\0');
  return {parts.begin(), parts.end()};
}

void Columns::keep_words(Preprocessing::Step& step, int64_t column, const std::vector<std::string>& words) {
  if (words.empty()) return;
  auto text = fmt::to_string(fmt::join(words, std::string_view("\0", 1)));
  step.arrays[fmt::format("words-{}", column)] =
      torch::from_blob(text.data(), {std::ssize(text)}, torch::kByte).clone();
}

Tensor Columns::encode(const Dataset& data) const {
  auto codes = data.values.to(torch::kCPU, torch::kDouble).t().clone(c10::MemoryFormat::Contiguous);
  for (int64_t column = 0; column < count(); ++column) {
    const auto cells = codes[column];
    if (kind(column) != Kind::category) require_numbers(data, column);
    if (kind(column) == Kind::binned)
      cells.copy_(torch::where(cells.isnan(), cells, torch::bucketize(cells, array("cuts")[column])));
    if (kind(column) != Kind::category) continue;

    const auto names = category_names(*this, column);
    std::map<std::string, int64_t> known;
    for (int64_t state = 0; const auto& name : names) known[name] = state++;
    const auto& given = words_of(data, column);
    std::map<double, double> found;
    auto* cell = cells.data_ptr<double>();
    for (int64_t row = 0; row < cells.size(0); ++row, ++cell) {
      if (std::isnan(*cell)) continue;
      if (!found.contains(*cell)) {
        const auto word = given.empty() ? fmt::to_string(*cell) : given.at(static_cast<size_t>(*cell));
        const auto state = find_category(known, word);
        if (!state) {
          fail(
              "row {}, {} holds the category {:?}, which the training data lacked; they had {}. Respell it, "
              "or empty the cell",
              source_row(data, row), describe_column(data, column), word, a_few_of(names));
        }
        found[*cell] = static_cast<double>(*state);
      }
      *cell = found.at(*cell);
    }
  }
  return codes.t().contiguous();
}

Tensor Columns::decode(const Tensor& codes) const {
  const auto& table = array("values");
  const auto index = codes.nan_to_num(0).clamp(0, table.size(1) - 1).to(torch::kLong);
  return torch::where((array("kinds") == static_cast<int>(Kind::as_it_is)) | codes.isnan(), codes,
                      table.t().gather(0, index));
}

Tensor Columns::log_density_in_bins(const Dataset& data) const {
  auto total = torch::zeros({data.rows()}, torch::kDouble);
  for (int64_t column = 0; column < count(); ++column) {
    if (kind(column) != Kind::binned || states(column) < 2) continue;
    const auto x = data.values.select(1, column).to(torch::kCPU, torch::kDouble).contiguous();
    const auto cuts = array("cuts")[column].slice(0, 0, states(column) - 1), means = values(column);
    const auto scales =
        torch::cat({cuts.slice(0, 0, 1) - means[0], cuts.diff(), means[-1] - cuts.slice(0, -1)});
    const auto scale = scales.take(torch::bucketize(x, cuts));
    total -= scale.log() + (x - x.clamp(cuts[0], cuts[-1])).abs() / scale;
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
  const auto x = torch::lerp(points.take(index), points.take(index + 1), place - below).squeeze(1);
  const auto decimals = array("decimals")[column].item<int64_t>();
  return decimals < 0 ? x : x.round(decimals);
}

std::vector<std::string> describe_columns(const Preprocessing& preprocessing) {
  const auto columns = Columns::of(preprocessing);
  const auto& names = preprocessing.column_names();
  std::vector<std::string> lines;
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    const auto kind = columns->kind(column);
    auto& line =
        lines.emplace_back((names.empty() ? fmt::format("column {}", column) : names[column]) + ": ");
    if (kind == Columns::Kind::category) {
      line += fmt::format("category ({})", a_few_of(category_names(*columns, column)));
    } else {
      line += kind == Columns::Kind::binned ? fmt::format("number, in {} bins", columns->states(column))
                                            : "number";
    }
  }
  return lines;
}

}  // namespace harmonium::detail
