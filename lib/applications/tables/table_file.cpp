#include "applications/tables/table_file.hpp"

#include <nlohmann/json.hpp>

#include "data/load.hpp"
#include "harmonium/arrow.hpp"
#include "rows/chunks.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr auto table_format = "harmonium-table";

std::optional<Dataset> parse_saved_table(std::string_view bytes, const ReadOptions& /*options*/) {
  if (!is_safetensors(bytes) ||
      bytes.substr(8, read_unsigned(bytes, 0, 8, false)).find(fmt::format("\"{}\"", table_format)) ==
          std::string_view::npos)
    return std::nullopt;
  const auto file = parse_safetensors(bytes);
  require_format(file, table_format);
  try {
    Dataset table(file.tensors.at("values"));
    table.column_names = nlohmann::json::parse(file.metadata.at("names"));
    for (const auto& column : nlohmann::json::parse(file.metadata.at("columns"))) {
      table.column_words.push_back(column.at("words"));
      table.column_types.push_back({column.at("declared"), column.at("format")});
    }
    const auto width = static_cast<size_t>(table.values.size(1));
    if (table.column_words.size() == width &&
        (table.column_names.empty() || table.column_names.size() == width))
      return table;
  } catch (const std::exception& error) {
    fail("the table's description is damaged ({})", error.what());
  }
  fail("the table's description does not fit its values; the file is damaged");
}

const bool reads_saved_tables = register_reader({.binary = parse_saved_table});

}  // namespace

std::string format_table(const Dataset& table) {
  require_table(table);
  auto columns = nlohmann::json::array();
  for (int64_t i = 0; i < table.values.size(1); ++i) {
    columns.push_back({{"words", words_of(table, i)},
                       {"declared", type_of(table, i).words},
                       {"format", type_of(table, i).format}});
  }
  TensorFile file{{{"values", table.values.to(torch::kDouble)}},
                  {{"names", nlohmann::json(table.column_names).dump()}, {"columns", columns.dump()}}};
  stamp_format(file, table_format);
  return format_safetensors(file);
}

}  // namespace detail

void save_table(const std::filesystem::path& file, const Dataset& table) {
  detail::write_file(file, detail::format_table(table));
}

}  // namespace harmonium
