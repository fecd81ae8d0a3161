#include "rows/chunks.hpp"
#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {

std::optional<int64_t> find_column(const Dataset& data, const std::string& name) {
  const auto& names = data.column_names;
  if (std::ranges::count(names, name) > 1)
    fail("several columns are named '{}'; give a column's number", name);
  if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  const auto number = parse<int64_t>(name);
  if (!number) return std::nullopt;
  require_table(data);
  const auto columns = data.values.size(1);
  if (*number < -columns || *number >= columns)
    fail("there is no column {}; they are numbered from 0 to {}", *number, columns - 1);
  return (*number + columns) % columns;
}

Dataset with_columns(Dataset data, const std::vector<int64_t>& columns) {
  if (columns.empty()) fail("no column is left for the data");
  std::vector<std::string> names;
  std::vector<std::vector<std::string>> words;
  std::vector<ColumnType> types;
  for (const auto column : columns) {
    if (!data.column_names.empty()) names.push_back(data.column_names[column]);
    words.push_back(words_of(data, column));
    types.push_back(type_of(data, column));
  }
  data.values = data.values.index_select(1, torch::tensor(columns).to(data.values.device()));
  data.shape = {std::ssize(columns)};
  data.column_names = names;
  data.column_words = words;
  data.column_types = types;
  return data;
}

const std::vector<std::string>& words_of(const Dataset& data, int64_t column) {
  static const std::vector<std::string> none;
  return column < std::ssize(data.column_words) ? data.column_words[column] : none;
}

const ColumnType& type_of(const Dataset& data, int64_t column) {
  static const ColumnType plain;
  return column < std::ssize(data.column_types) ? data.column_types[column] : plain;
}

void require_numbers(const Dataset& data, int64_t column) {
  const auto& words = words_of(data, column);
  if (words.empty()) return;
  const auto text = std::ranges::find_if(words, [](const std::string& word) { return !parse<double>(word); });
  fail("{} holds text, such as {:?}, where the model takes numbers; mend or empty such cells",
       describe_column(data, column), text == words.end() ? words.front() : *text);
}

}  // namespace harmonium::detail
