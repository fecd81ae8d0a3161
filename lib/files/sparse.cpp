#include "files/sparse.hpp"

#include "files/npy.hpp"
#include "files/text_lines.hpp"
#include "util/memory.hpp"

namespace harmonium::detail {
namespace {

void require_sound_entries(bool holds) {
  if (!holds) fail("the entries do not fit the matrix's shape; the file is cut off or damaged");
}

Tensor scattered(const Tensor& rows, const Tensor& columns, const Tensor& values, int64_t height,
                 int64_t width) {
  require_sound_entries(
      height > 0 && width > 0 && rows.sizes() == values.sizes() && columns.sizes() == values.sizes() &&
      ((rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)).all().item<bool>());
  require_memory(2 * static_cast<double>(values.element_size()) * static_cast<double>(height) *
                     static_cast<double>(width),
                 fmt::format("the {} by {} matrix, made dense,", height, width), "keep fewer columns");
  return values.new_zeros({height * width})
      .index_add_(0, (rows * width + columns).flatten(), values.flatten())
      .view({height, width});
}

/// From where each row's entries start, the row of each entry.
Tensor rows_from_starts(const Tensor& starts, int64_t entries) {
  require_sound_entries(starts.dim() == 1 && starts.numel() > 1 && starts[0].item<int64_t>() == 0 &&
                        starts[-1].item<int64_t>() == entries && (starts.diff() >= 0).all().item<bool>());
  return torch::repeat_interleave(starts.diff());
}

std::string_view without_comment(std::string_view line) { return line.substr(0, line.find('#')); }

}  // namespace

void Entries::add(int64_t row, int64_t column, double value) {
  rows.push_back(row);
  columns.push_back(column);
  values.push_back(value);
}

Tensor Entries::dense(int64_t row_count, int64_t column_count) const {
  return scattered(torch::tensor(rows, torch::kLong), torch::tensor(columns, torch::kLong),
                   torch::tensor(values, torch::kDouble), row_count, column_count);
}

bool is_scipy_sparse(const Members& members) {
  return members.contains("format.npy") && members.contains("shape.npy") && members.contains("data.npy");
}

Tensor parse_scipy_sparse(const Members& members) {
  const auto part = [&](const std::string& name) {
    if (!members.contains(name + ".npy")) fail("the sparse matrix lacks its '{}'; the file is damaged", name);
    return parse_npy(members.at(name + ".npy"));
  };
  const auto indices = [&](const std::string& name) { return part(name).to(torch::kLong); };
  auto format = members.at("format.npy");
  std::erase(format, '\0');  // It is three letters, as bytes or in UTF-32.
  const auto shape = indices("shape").flatten();
  if (shape.numel() != 2) fail("the sparse array has {} axes; save a matrix", shape.numel());
  const auto height = shape[0].item<int64_t>(), width = shape[1].item<int64_t>();
  auto data = part("data");
  if (!c10::isFloatingType(data.scalar_type())) data = data.to(torch::kLong);
  require_sound_entries(data.dim() > 0);
  if (format.ends_with("coo")) {
    if (!members.contains("coords.npy"))
      return scattered(indices("row"), indices("col"), data, height, width);
    const auto places = indices("coords");
    require_sound_entries(places.dim() == 2 && places.size(0) == 2);
    return scattered(places[0], places[1], data, height, width);
  }
  if (format.ends_with("dia")) {
    require_sound_entries(data.dim() == 2 && indices("offsets").numel() == data.size(0));
    const auto columns = torch::arange(data.size(1)).expand_as(data),
               rows = columns - indices("offsets").view({-1, 1});
    const auto inside = (rows >= 0) & (rows < height) & (columns < width);
    return scattered(rows.masked_select(inside), columns.masked_select(inside), data.masked_select(inside),
                     height, width);
  }
  const auto major = rows_from_starts(indices("indptr"), data.size(0)), minor = indices("indices");
  if (format.ends_with("csr")) return scattered(major, minor, data, height, width);
  if (format.ends_with("csc")) return scattered(minor, major, data, height, width);
  require_sound_entries(format.ends_with("bsr") && data.dim() == 3 && minor.numel() == data.size(0));
  const auto rows = major.view({-1, 1, 1}) * data.size(1) + torch::arange(data.size(1)).unsqueeze(1);
  const auto columns = minor.view({-1, 1, 1}) * data.size(2) + torch::arange(data.size(2));
  return scattered(rows.expand_as(data), columns.expand_as(data), data, height, width);
}

Tensor parse_matrix_market(std::string_view text) {
  const auto banner = lower_case(std::string(text.substr(0, text.find('\n'))));
  const auto says = [&](const char* word) { return banner.find(word) != std::string::npos; };
  if (says("complex")) fail("the matrix is complex; save its real part or its magnitude");
  std::vector<std::string_view> fields;
  for (const auto line : split(text, '\n')) {
    if (!line.starts_with('%')) std::ranges::copy(fields_of(line), std::back_inserter(fields));
  }
  size_t taken = 0;
  const auto next = [&] {
    require_sound_entries(taken < fields.size());
    return fields[taken++];
  };
  const auto next_index = [&] { return static_cast<int64_t>(number_in<uint32_t>(next())); };
  const auto height = next_index(), width = next_index();
  // A symmetric matrix lists only its lower triangle, and a skew one not even the diagonal.
  const double mirror = says("skew") ? -1 : says("symmetric") || says("hermitian") ? 1 : 0;
  Entries entries;
  const auto add = [&](int64_t row, int64_t column) {
    const double value = says("pattern") ? 1 : number_in<double>(next());
    entries.add(row, column, value);
    const auto [mirrored_row, mirrored_column] = std::pair(column, row);
    if (mirror != 0 && row != column) entries.add(mirrored_row, mirrored_column, mirror * value);
  };
  if (says("coordinate")) {
    for (auto count = next_index(); count > 0; --count) {
      const auto row = next_index() - 1;
      add(row, next_index() - 1);
    }
  } else {
    require_sound_entries(!says("pattern") && height > 0 && (mirror == 0 || height == width));
    for (int64_t column = 0; column < width; ++column) {
      for (auto row = mirror == 0 ? 0 : column + (mirror < 0 ? 1 : 0); row < height; ++row) add(row, column);
    }
  }
  require_sound_entries(taken == fields.size());
  return entries.dense(height, width);
}

bool is_libsvm(std::string_view text) {
  constexpr size_t enough = 1 << 16;
  for (const auto line : split(text.substr(0, enough), '\n')) {
    const auto fields = fields_of(without_comment(line));
    if (fields.empty()) continue;
    if (!parse<double>(fields[0])) return false;
    if (fields.size() == 1) continue;
    const auto pair = split(fields[1], ':');
    // A time of day has two digits on each side, and no other pair after it.
    const bool time = fields[1].size() == 5 && fields[1][2] == ':' &&
                      (fields.size() == 2 || fields[2].find(':') == std::string_view::npos);
    if (!time)
      return pair.size() == 2 && (pair[0] == "qid" || parse<uint32_t>(pair[0])) && parse<double>(pair[1]);
  }
  return false;
}

std::tuple<Tensor, Tensor, int64_t> parse_libsvm(std::string_view text) {
  Entries entries;
  std::vector<double> labels;
  for (const auto line : split(text, '\n')) {
    const auto fields = fields_of(without_comment(line));
    if (fields.empty()) continue;
    for (size_t i = 1; i < fields.size(); ++i) {
      const auto pair = split(fields[i], ':');
      if (pair.size() != 2)
        fail("row {} has {:?} where libsvm's format has index:value; mend it", labels.size(),
             fields[i].substr(0, 40));
      if (pair[0] != "qid")
        entries.add(std::ssize(labels), number_in<uint32_t>(pair[0]), number_in<double>(pair[1]));
    }
    labels.push_back(number_in<double>(fields[0]));
  }
  if (entries.values.empty()) fail("the file holds labels and no values");
  const auto [least, greatest] = std::ranges::minmax(entries.columns);
  const int64_t first = least == 0 ? 0 : 1;
  return {entries.dense(std::ssize(labels), greatest + 1).slice(1, first).contiguous(),
          torch::tensor(labels, torch::kDouble), first};
}

}  // namespace harmonium::detail
