#include "data/raw_table.hpp"

#include <c10/util/accumulate.h>

#include <numeric>

#include "data/coded_columns.hpp"
#include "data/patches.hpp"
#include "rows/chunks.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

Dataset in_order(const Dataset& data, const std::vector<std::string>& names) {
  const auto& present = data.column_names;
  if (names.empty() || present.empty() || present == names) return data;
  if (std::ranges::find_first_of(present, names) == present.end()) {
    warn("no column has a name that it had in the training data, so columns are taken by position");
    return data;
  }
  std::vector<int64_t> order;
  for (const auto& name : names) {
    if (std::ranges::count(present, name) != 1 || std::ranges::count(names, name) != 1) {
      fail("the model takes the columns {}, but the data do not have exactly one '{}'; rename or add it",
           names, name);
    }
    order.push_back(std::ranges::find(present, name) - present.begin());
  }
  return with_columns(data, order);
}

/// libsvm's format leaves out zeros, so a file may begin or end at another index than the training file.
Dataset with_training_indices(const Preprocessing& preprocessing, Dataset data) {
  if (!data.first_index || preprocessing.input_shape().empty()) return data;
  const auto width = c10::multiply_integers(preprocessing.input_shape());
  const auto before = *data.first_index - preprocessing.origin().first_index.value_or(*data.first_index),
             after = width - before - data.values.size(1);
  if (before < 0 || after < 0)
    warn("the file has indices that the training data lacked, and those are left out");
  data.values = torch::constant_pad_nd(data.values, {before, after});
  data.shape = {width};
  data.first_index.reset();
  return data;
}

}  // namespace

const Preprocessing::Step* find_step(const Preprocessing& preprocessing, const std::string& kind) {
  const auto found = std::ranges::find(preprocessing.steps(), kind, &Preprocessing::Step::kind);
  return found == preprocessing.steps().end() ? nullptr : &*found;
}

int64_t lags_of(const Preprocessing& preprocessing) {
  const auto* step = find_step(preprocessing, "lags");
  return step == nullptr ? 0 : static_cast<int64_t>(step->settings.at("count"));
}

ReadOptions reading_for(const Preprocessing& preprocessing, ReadOptions given) {
  given.text = given.text || Columns::of(preprocessing) || find_step(preprocessing, "label") != nullptr;
  given.reader = std::min(given.reader, preprocessing.origin().reader);
  if (!given.sites) given.sites = preprocessing.origin().sites;
  if (given.missing.empty()) given.missing = preprocessing.origin().missing;
  if (given.lags == 0) given.lags = lags_of(preprocessing);
  return given;
}

Dataset with_labels_from(const Dataset& data, int64_t column) {
  std::vector<int64_t> rest(data.values.size(1));
  std::iota(rest.begin(), rest.end(), 0);
  std::erase(rest, column);
  auto result = with_columns(data, rest);
  result.labels = data.values.select(1, column);
  result.label_names = words_of(data, column);
  return result;
}

Dataset label_column(const Dataset& data) {
  Dataset column(data.labels);
  column.column_names = {"labels"};
  column.column_words = {data.label_names};
  return column;
}

Dataset chosen_columns(const Preprocessing& preprocessing, Dataset data) {
  data = with_training_indices(preprocessing, std::move(data));
  if (const auto* label = find_step(preprocessing, "label"); label != nullptr && !data.labels.defined()) {
    require_table(data);
    const auto& names = data.column_names;
    const auto columns = c10::multiply_integers(preprocessing.input_shape());
    const auto named = std::ranges::find(names, label_name(*label));
    if (named != names.end()) {
      data = with_labels_from(data, named - names.begin());
    } else if ((names.empty() || preprocessing.column_names().empty()) &&
               data.values.size(1) == columns + 1) {
      data = with_labels_from(data, columns);
    } else {
      data.labels = torch::full({data.rows()}, NAN, torch::kDouble);
    }
  }
  return in_order(data, preprocessing.column_names());
}

Dataset like_training_pictures(const Preprocessing& preprocessing, Dataset data) {
  if (const double trained = preprocessing.origin().peak; trained > 0) {
    const double peak = brightest(data);
    constexpr double other_scale = 50;
    if (peak > 0 && std::max(peak / trained, trained / peak) > other_scale)
      warn(
          fmt::format("the training pictures reached {:g} and these reach {:g}; if their scale differs, give "
                      "them on the training scale",
                      trained, peak));
  }
  const auto& shape = preprocessing.input_shape();
  if (shape.size() != 3 || data.shape.size() != 3 || shape == data.shape || !picture_shape(shape) ||
      picture_shape(shape) != picture_shape(data.shape))
    return data;
  const auto pictures = data.values.unflatten(1, data.shape);
  data.values = (picture_shape(shape) == shape ? pictures.movedim(3, 1) : pictures.movedim(1, 3)).flatten(1);
  data.shape = shape;
  return data;
}

Dataset raw_table(const Preprocessing& preprocessing, const Dataset& data) {
  auto table = chosen_columns(preprocessing, data);
  require_table(table);
  table.values = table.values.to(torch::kDouble);
  if (find_step(preprocessing, "label") == nullptr) return table;
  table.column_words.resize(table.values.size(1));
  table.column_words.push_back(table.label_names);
  table.values = torch::cat({table.values, table.labels.to(torch::kDouble).unsqueeze(1)}, 1);
  table.column_names = named_rows(preprocessing, table.values).column_names;
  return table;
}

Dataset named_rows(const Preprocessing& preprocessing, const Tensor& rows) {
  Dataset table(rows);
  const auto columns = static_cast<size_t>(rows.size(1));
  auto& names = table.column_names = preprocessing.column_names();
  const auto& sites = table.sites = preprocessing.origin().sites;
  for (auto site = names.size(); site < columns; ++site) {
    const bool residue = sites && sites->focused && site < sites->numbers.size();
    names.push_back(residue ? fmt::format("{}{}", sites->reference[site], sites->numbers[site])
                            : fmt::format("column {}", site));
  }
  const auto coded = Columns::of(preprocessing);
  for (int64_t column = 0; coded && column < coded->count(); ++column) {
    const bool named = coded->kind(column) == Columns::Kind::category && !coded->words(column).empty();
    table.column_words.push_back(named ? category_names(*coded, column) : coded->words(column));
    table.column_types.push_back({.format = coded->format(column)});
  }
  names.resize(columns);
  table.column_words.resize(columns);
  const auto* label = find_step(preprocessing, "label");
  if (label != nullptr && rows.size(1) > c10::multiply_integers(preprocessing.input_shape())) {
    table.column_words.back() = Columns(*label).words(0);
    names.back() = label_name(*label);
  }
  return table;
}

}  // namespace harmonium::detail
