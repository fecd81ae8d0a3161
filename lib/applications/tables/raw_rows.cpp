#include "applications/proteins/alignment.hpp"
#include "applications/tables/conditional_query.hpp"
#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "data/text/column_format.hpp"
#include "harmonium/files.hpp"
#include "model/layer.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "samplers/mixtures.hpp"
#include "util/fail.hpp"
#include "util/memory.hpp"
#include "util/text.hpp"

namespace harmonium {

namespace detail {
namespace {

/// Calls `use` with each category of a table, its unit, and the states that each row may fill it with.
void for_categories(const SavedModel& saved, int64_t rows, const Tensor& given,
                    const std::function<void(int64_t, const Block&, const Tensor&)>& use) {
  const auto columns = Columns::of(saved.preprocessing);
  const auto& layer = saved.model->visible_layer();
  const auto known = given.defined() ? given : torch::full({1, file_columns(layer)}, NAN);
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    const auto unit = unit_of(layer, column);
    if (columns->kind(column) != Columns::Kind::category || unit.units.states == 1) continue;
    use(column, unit,
        (columns->possible_states(column, unit.units.states, known) |
         ~known.select(1, column).isnan().unsqueeze(1))
            .expand({rows, -1}));
  }
}

}  // namespace

Tensor raw_estimates(const SavedModel& saved, const Tensor& mean, const Tensor& given) {
  const auto& layer = saved.model->visible_layer();
  const auto means = mean.to(torch::kCPU, torch::kDouble).clone();
  for_categories(saved, means.size(0), given,
                 [&](int64_t /*column*/, const Block& unit, const Tensor& possible) {
                   means.narrow(1, unit.offset, unit.units.states).masked_fill_(~possible, -1);
                 });
  auto blocks = split_blocks(layer, means);
  for (size_t i = 0; i < layer.size(); ++i) {
    const auto& units = layer[i].units;
    if (units.discrete() && units.states == 1)
      blocks[i] =
          torch::ones_like(blocks[i]).masked_fill(2 * blocks[i] <= 1 + low_state(units), low_state(units));
  }
  auto rows = saved.preprocessing.invert(to_file_columns(layer, join_blocks(blocks)));
  const auto columns = Columns::of(saved.preprocessing);
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    if (columns->kind(column) != Columns::Kind::binned) continue;
    const auto p = means.narrow(1, unit_of(layer, column).offset, columns->states(column));
    rows.select(1, column).copy_(p.mv(columns->values(column)) / p.sum(1));
  }
  return rows;
}

Tensor raw_cells(const SavedModel& saved, const Tensor& rows, const Tensor& given, const Tensor& mean,
                 Generator& generator) {
  const auto codes = rows.detach().cpu().clone();
  for_categories(saved, codes.size(0), given, [&](int64_t column, const Block& unit, const Tensor& possible) {
    const auto cells = codes.select(1, column);
    const auto wrong = (~possible.gather(1, cells.nan_to_num(0).to(torch::kLong).unsqueeze(1)).squeeze(1))
                           .nonzero()
                           .flatten();
    auto odds = possible.index_select(0, wrong).to(torch::kDouble);
    if (mean.defined()) odds *= mean.narrow(1, unit.offset, unit.units.states).index_select(0, wrong) + 1e-30;
    cells.index_copy_(0, wrong, draw_index(odds.log(), generator).to(cells.dtype()));
  });
  auto raw = saved.preprocessing.invert(codes);
  const auto columns = Columns::of(saved.preprocessing);
  for (int64_t column = 0; columns && column < columns->count(); ++column) {
    if (columns->kind(column) != Columns::Kind::binned) continue;
    const auto bin = codes.select(1, column).unsqueeze(1) == torch::arange(columns->states(column));
    const auto inside =
        columns->quantile(column, bin, 1 - torch::rand({codes.size(0)}, generator, torch::kDouble));
    raw.select(1, column).copy_(torch::where(bin.any(1), inside, raw.select(1, column)));
  }
  return raw;
}

Tensor possible_rows(const Preprocessing& preprocessing, const Tensor& rows) {
  const auto columns = Columns::of(preprocessing);
  return columns ? columns->with_empty_cells(columns->rounded(rows)) : rows.clone();
}

ResultTable::Cell cell_of(const Dataset& table, int64_t column, double value) {
  const auto& words = words_of(table, column);
  const auto& format = type_of(table, column).format;
  if ((words.empty() && format.empty()) || std::isnan(value)) return value;
  if (words.empty()) return ColumnFormat::from(format).spell(value);
  return words.at(std::clamp<int64_t>(std::llround(value), 0, std::ssize(words) - 1));
}

}  // namespace detail

Dataset as_raw(const SavedModel& saved, const Tensor& rows, uint64_t seed) {
  auto generator = make_generator(seed);
  const auto raw = detail::raw_cells(saved, rows, {}, {}, generator);
  return detail::named_rows(saved.preprocessing, detail::possible_rows(saved.preprocessing, raw));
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
