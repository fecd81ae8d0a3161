#include "data/text/table_margins.hpp"

#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {

void drop_index_and_padding(Table& table) {
  const auto unnamed = [&](int64_t column) { return table.names.empty() || table.names[column].empty(); };
  const auto is_padding = [&](int64_t column) {
    return unnamed(column) && table.values.select(1, column).isnan().all().item<bool>();
  };
  int64_t first = 0;
  int64_t end = table.values.size(1);
  while (first + 1 < end && is_padding(first)) ++first;
  while (first + 1 < end && is_padding(end - 1)) --end;
  if (table.names.empty() && end - first < table.values.size(1))
    warn("empty columns at the edge of the table are left out");
  const auto leading = table.values.select(1, first);
  if (first + 1 < end && !table.names.empty() && (unnamed(first) || table.names[first] == "Unnamed: 0")) {
    const bool distinct = std::get<0>(leading.sort()).diff().ne(0).all().item<bool>();
    if (!distinct || !leading.equal(leading.round())) {
      fail(
          "the first column has no name, like an index, but does not look like one; name it in the header, "
          "or remove it");
    }
    warn("the first column has no name, and is taken for an index and left out");
    ++first;
  }
  table.values = table.values.slice(1, first, end).contiguous();
  if (table.places.defined()) table.places = table.places.slice(1, first, end).contiguous();
  table.words = {table.words.begin() + first, table.words.begin() + end};
  if (!table.names.empty()) table.names = {table.names.begin() + first, table.names.begin() + end};
}

void warn_of_identifiers(const Table& table, const ReadOptions& options) {
  auto claimed = options.drop_columns;
  for (const auto& item : options.drop_columns)
    std::ranges::copy(split_list(item), std::back_inserter(claimed));
  claimed.insert(claimed.end(), {options.labels, options.weights});
  const auto rows = table.values.size(0), columns = table.values.size(1);
  for (int64_t column = 0; columns > 1 && rows > 3 && column < columns; ++column) {
    const auto name = table.names.empty() ? "" : table.names[column], lower = lower_case(name);
    const bool named_so = name.starts_with("Unnamed: ") || lower == "id" || lower == "index" ||
                          lower.ends_with("_id") || lower.ends_with(" id") || name.ends_with("ID") ||
                          name.ends_with("Id");
    if ((column > 0 && !named_so) || !table.words[column].empty() ||
        std::ranges::count(claimed, std::to_string(column)) > 0 ||
        (!name.empty() && std::ranges::count(claimed, name) > 0))
      continue;
    const auto x = table.values.select(1, column);
    const auto label = name.empty() ? "" : fmt::format(" ({:?})", name);
    if (column == 0 && (x - x[0]).equal(torch::arange(rows, torch::kDouble))) {
      warn(fmt::format(
          "the first column counts the rows{}; if it is an index, leave it out with --drop-columns 0",
          label));
    } else if (name.starts_with("Unnamed: ") ||
               (named_so && x.equal(x.round()) && std::get<0>(x.sort()).diff().ne(0).all().item<bool>())) {
      warn(fmt::format(
          "column {0}{1} looks like an identifier; if it is one, leave it out with --drop-columns {0}",
          column, label));
    }
  }
}

Totals totals_in(const Table& table, bool labelled) {
  if (table.values.size(0) < 4) return {};
  const auto above = table.values.slice(0, 0, -1), last = table.values[-1];
  const auto numeric = torch::tensor(std::vector<int64_t>(table.words.size(), 1));
  std::string label;
  for (int64_t column = 0; column < last.size(0); ++column) {
    if (table.words[column].empty()) continue;
    numeric[column] = 0;
    const auto code = last[column].item<double>();
    const bool own_word = !std::isnan(code) && !(above.select(1, column) == code).any().item<bool>();
    labelled = labelled ||
               (own_word && among(lower_case(table.words[column][static_cast<size_t>(code)]).substr(0, 3),
                                  {"tot", "sum", "ges", "gra", "all"}));
    if (label.empty() && own_word)
      label = fmt::format(", labelled {:?},", table.words[column][static_cast<size_t>(code)]);
  }
  const auto sums = above.nansum(0), stated = (numeric > 0) & ~last.isnan();
  const auto agrees = stated & ((last - sums).abs() <= 1e-3 * sums.abs() + 1e-9);
  // A sum of few values may equal the last by chance, and a column of identifiers is not added up.
  const auto telling = agrees & (last.abs() > 1e-3) & ((above != 0).sum(0) >= 3);
  const auto count = [](const Tensor& flags) { return flags.sum().item<int64_t>(); };
  if (count(telling) == 0 || 2 * count(agrees) <= count(stated)) return {};
  const bool outsized = count(telling & (last.abs() > 3 * above.nan_to_num(0).abs().amax(0))) > 0;
  return {fmt::format("the last row{} is the total of the others", label),
          labelled || count(telling) > 1 || (outsized && above.size(0) >= 10)};
}

}  // namespace harmonium::detail
