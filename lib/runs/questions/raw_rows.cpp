#include "data/alignment.hpp"
#include "data/columns.hpp"
#include "data/raw_table.hpp"
#include "harmonium/files.hpp"
#include "rows/chunks.hpp"
#include "runs/questions/asking.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium {

using detail::Columns;

Dataset as_raw(const SavedModel& saved, const Tensor& rows, uint64_t seed) {
  const auto raw = saved.preprocessing.invert(rows);
  const auto columns = Columns::of(saved.preprocessing);
  auto generator = make_generator(seed);
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    if (columns->kind(column) != Columns::Kind::binned) continue;
    const auto bin = rows.select(1, column).cpu().unsqueeze(1) == torch::arange(columns->states(column));
    const auto inside =
        columns->quantile(column, bin, 1 - torch::rand({rows.size(0)}, generator, torch::kDouble));
    raw.select(1, column).copy_(torch::where(bin.any(1), inside, raw.select(1, column)));
  }
  return detail::named_rows(saved.preprocessing, raw);
}

void save_rows(const std::filesystem::path& file, const Dataset& rows) {
  if (file.extension() == ".npy") return save_npy(file, rows.values);
  if (detail::is_fasta_name(file)) {
    if (!rows.sites)
      detail::fail("the model was not trained on an alignment, so it has no letters; write FILE.csv");
    return save_text(file, detail::format_fasta(rows.values, *rows.sites));
  }
  detail::require_memory(120 * static_cast<double>(rows.values.numel()), "the table as text",
                         "write FILE.npy");
  const auto values = rows.values.to(torch::kCPU, torch::kDouble);
  const auto value = values.accessor<double, 2>();
  const bool single = rows.values.scalar_type() == torch::kFloat;
  ResultTable table{rows.column_names};
  while (std::ssize(table.header) < values.size(1))
    table.header.push_back(fmt::format("column {}", table.header.size()));
  for (int64_t row = 0; row < values.size(0); ++row) {
    auto& cells = table.rows.emplace_back();
    for (int64_t column = 0; column < values.size(1); ++column) {
      const double x = value[row][column];  // A float32 is written with no more digits than it has.
      cells.push_back(detail::cell_of(
          rows, column,
          single ? detail::parse<double>(fmt::to_string(static_cast<float>(x))).value_or(x) : x));
    }
  }
  const auto text = table.csv();
  // Without the mark, a spreadsheet would not take the text for UTF-8.
  const bool ascii = std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; });
  save_text(file, ascii ? text : "\uFEFF" + text);
}

}  // namespace harmonium
