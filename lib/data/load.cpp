#include "data/load.hpp"

#include <set>

#include "data/named.hpp"
#include "data/npy_rows.hpp"
#include "data/series.hpp"
#include "data/text/cells.hpp"
#include "data/text/table.hpp"
#include "files/arrays.hpp"
#include "files/idx.hpp"
#include "files/npy.hpp"
#include "files/octave.hpp"
#include "files/sparse.hpp"
#include "files/staged_file.hpp"
#include "files/text_encoding.hpp"
#include "rows/chunks.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace detail {
namespace {

/// What a source holds, before columns are given their roles.
struct Raw {
  Dataset data;
  Arrays other_arrays{};
  std::optional<Spelling> spelling{};
  Tensor places{};
};

std::vector<Reader>& readers() {
  static std::vector<Reader> all;
  return all;
}

template <typename Read, typename... Arguments>
std::optional<Dataset> from_readers(Read Reader::* read, const Arguments&... arguments) {
  for (const auto& reader : readers()) {
    if (auto data = reader.*read != nullptr ? (reader.*read)(arguments...) : std::nullopt) return data;
  }
  return std::nullopt;
}

/// The path and the variable of "FILE:VARIABLE"; the path is empty if there is no such file.
std::pair<Path, std::string> locate(const std::string& source) {
  if (file_exists(source)) return {source, ""};
  const auto colon = source.rfind(':');
  if (colon != std::string::npos && file_exists(source.substr(0, colon)))
    return {source.substr(0, colon), source.substr(colon + 1)};
  return {};
}

Tensor choose_array(const Arrays& arrays, const std::string& variable, const ReadOptions& options) {
  if (arrays.empty()) fail("the file holds no arrays");
  if (arrays.contains(variable)) return arrays.at(variable)();
  auto names = keys(arrays);
  if (!variable.empty()) fail("there is no array '{}'; the file holds {}", variable, fmt::join(names, ", "));
  std::erase_if(names,
                [&](const std::string& name) { return name == options.labels || name == options.weights; });
  const auto is_plain = [&](const std::string& name) { return arrays.at(name).plain; };
  if (std::ranges::any_of(names, is_plain)) std::erase_if(names, std::not_fn(is_plain));
  if (names.size() != 1)
    fail("the file holds several arrays ({}); name one, as in FILE:{}", fmt::join(keys(arrays), ", "),
         arrays.begin()->first);
  return arrays.at(names.front())();
}

Raw parse_file(const Path& path, const std::string& variable, const std::shared_ptr<std::string>& content,
               const ReadOptions& options, bool spelled) {
  const std::string_view bytes = *content;
  if (bytes.empty()) fail("the file is empty");
  const Path name = lower_case(path.filename().string());
  const auto extension = (name.extension() == ".gz" ? name.stem() : name).extension().string();
  if (auto data = variable.empty() ? from_readers(&Reader::binary, bytes, options) : std::nullopt)
    return {*std::move(data)};
  auto arrays = is_idx(bytes) && extension != ".mat" ? std::nullopt : read_arrays(path, bytes);
  if (options.reader > 1 && is_octave_text(bytes)) arrays = read_octave_text(bytes);
  if (arrays) return {choose_array(*arrays, variable, options), *arrays};
  if (!variable.empty()) fail("the file holds no named arrays, so leave out ':{}'", variable);
  if (bytes.starts_with(npy_magic) || extension == ".npy") return {parse_npy(bytes, content)};
  if (bytes.starts_with("\xD0\xCF\x11\xE0"))
    fail("this is a spreadsheet's own format; save the sheet as CSV");
  if (extension == ".bin" && (!is_idx(bytes) || bytes.size() % 3073 == 0)) {
    const auto records = parse_cifar(bytes);
    Raw raw{records.pictures};
    raw.data.labels = records.labels;
    return raw;
  }
  if (is_idx(bytes)) return {parse_idx(bytes)};
  const auto start = decode_text(bytes.substr(0, size_t{1} << 18U));
  if (start.starts_with(matrix_market_magic)) return {parse_matrix_market(decode_text(bytes))};
  if (auto data = from_readers(&Reader::text, bytes, start, extension, options)) return {*std::move(data)};
  if (is_libsvm(start)) {
    const auto [values, labels, first_index] = parse_libsvm(decode_text(bytes));
    Raw raw{values};
    raw.data.labels = labels;
    raw.data.first_index = first_index;
    return raw;
  }
  auto table = parse_table(bytes, options, spelled);
  Raw raw{table.values, {}, std::move(table.spelling), table.places};
  raw.data.column_words = table.words;
  raw.data.column_names = table.names;
  return raw;
}

Raw read_source(const std::string& source, const ReadOptions& options, bool spelled = false) {
  if (const auto named = find_named(source)) return {named->set->load(named->split)};
  const auto [path, variable] = locate(source);
  if (path.empty())
    fail("there is no file or folder '{}', and no set of that name; the sets are {}", source,
         fmt::join(keys(named_sets()), ", "));
  if (std::filesystem::is_directory(path)) {
    const auto arrays = npy_files(path);
    return {arrays.empty() ? from_readers(&Reader::folder, path, options).value() : load_npy_rows(arrays)};
  }
  const auto bytes = std::make_shared<std::string>(read_file(path, path.extension() == ".npy" ? 1 : 2));
  return naming_file(path, [&] { return parse_file(path, variable, bytes, options, spelled); });
}

struct Column {
  Tensor values;
  std::vector<std::string> words{};
};

/// Labels or weights. If they come from one of the table's columns, that is added to `taken`.
Column per_row_values(const Raw& raw, const std::string& name, const char* role, std::set<int64_t>& taken) {
  if (const auto column = find_column(raw.data, name)) {
    taken.insert(*column);
    return {raw.data.values.select(1, *column).clone(), words_of(raw.data, *column)};
  }
  if (!raw.other_arrays.contains(name) && locate(name).first.empty()) {
    fail("the {} '{}' are not a column {}, an array {} or a file", role, name, raw.data.column_names,
         keys(raw.other_arrays));
  }
  const auto other =
      raw.other_arrays.contains(name) ? Raw{raw.other_arrays.at(name)()} : read_source(name, {});
  const auto& values = other.data.values;
  if (!values.defined() || values.numel() != raw.data.rows() || values.squeeze().dim() > 1) {
    fail("the {} '{}' have shape {}, but one is needed for each of {} rows", role, name, values.sizes().vec(),
         raw.data.rows());
  }
  return {values.flatten(), words_of(other.data, 0)};
}

void remove_columns(Dataset& data, const std::set<int64_t>& removed) {
  std::vector<int64_t> kept;
  for (int64_t column = 0; column < data.values.size(1); ++column) {
    if (!removed.contains(column)) kept.push_back(column);
  }
  data = with_columns(data, kept);
}

void require_no_text(const Dataset& data, const std::set<int64_t>& taken) {
  for (int64_t column = 0; column < std::ssize(data.column_words); ++column) {
    if (data.column_words[column].empty() || taken.contains(column)) continue;
    fail(
        "{0} holds text, not plain numbers; use it with --labels {1}, leave it out with --drop-columns "
        "{1}, or train --model table",
        describe_column(data, column), column);
  }
}

/// Makes bits of the columns that hold only yes and no, and numbers of those whose words are all numbers.
void read_answers(Dataset& data, const std::set<int64_t>& taken) {
  for (int64_t column = 0; column < std::ssize(data.column_words); ++column) {
    auto& words = data.column_words[column];
    const bool answers =
        std::ranges::all_of(words, [](const auto& word) { return answer_of(word).has_value(); });
    std::vector<double> numbers;
    for (const auto& word : words) {
      if (const auto number = answers ? std::optional<double>(answer_of(word) == true) : parse<double>(word))
        numbers.push_back(*number);
    }
    if (words.empty() || taken.contains(column) || numbers.size() < words.size()) continue;
    const auto codes = data.values.select(1, column);
    codes.copy_(
        torch::where(codes.isnan(), codes,
                     torch::tensor(numbers, torch::kDouble).take(codes.nan_to_num(0).to(torch::kLong))));
    words.clear();
  }
}

Dataset assign_roles(Raw raw, const ReadOptions& options) {
  auto& data = raw.data;
  std::set<int64_t> taken;
  if (options.transpose) {
    require_table(data);
    read_answers(data, taken);
    require_no_text(data, taken);
    data = Dataset(data.values.unflatten(1, data.shape).movedim(-1, 0).contiguous());
  }
  if (!options.labels.empty()) {
    const auto labels = per_row_values(raw, options.labels, "labels", taken);
    data.labels = labels.values;
    data.label_names = labels.words;
  }
  if (!options.weights.empty()) {
    const auto weights = per_row_values(raw, options.weights, "weights", taken);
    if (!weights.words.empty()) fail("the weights '{}' are text; give numbers", options.weights);
    data.weights = weights.values;
  }
  for (const auto& item : options.drop_columns) {
    // An item with commas is one column if there is one of that name.
    for (const auto& name : find_column(data, item) ? std::vector{item} : split_list(item)) {
      const auto column = find_column(data, name);
      if (!column) fail("cannot drop column '{}'; give a number, or one of {}", name, data.column_names);
      taken.insert(*column);
    }
  }
  if (!options.text) {
    read_answers(data, taken);
    require_no_text(data, taken);
  }
  if (!taken.empty()) remove_columns(data, taken);
  if (options.lags != 0) data = with_lags(data, options.lags);
  if (!options.drop_missing || !data.values.defined()) return data;

  auto whole =
      map_rows(data.values, [](const Tensor& rows) { return rows.isfinite().all(1, true); }).squeeze(1);
  for (const auto& extra : {data.labels, data.weights})
    whole = extra.defined() ? whole & extra.isfinite() : whole;
  const auto kept = whole.nonzero().squeeze(1);
  if (kept.numel() == 0)
    fail("every row has a missing value; leave out the empty column with --drop-columns");
  if (kept.numel() < data.rows())
    warn(fmt::format("{} of {} rows have missing values and are left out", data.rows() - kept.numel(),
                     data.rows()));
  return data.select(kept);
}

}  // namespace

bool register_reader(const Reader& reader) {
  readers().push_back(reader);
  return true;
}

std::string obstacle_to_streaming(const std::string& source, const ReadOptions& options) {
  if (npy_files(source).empty()) return "only a .npy file that is not gzipped can be, or a folder of them";
  for (const auto& [flag, given] : {std::pair("--transpose", options.transpose),
                                    {"--labels", !options.labels.empty()},
                                    {"--weights", !options.weights.empty()},
                                    {"--drop-missing", options.drop_missing},
                                    {"--lags", options.lags != 0}}) {
    if (given) return fmt::format("{} needs them all in memory", flag);
  }
  return "";
}

Dataset stream_data(const std::string& source, const ReadOptions& options, uint64_t seed) {
  if (const auto obstacle = obstacle_to_streaming(source, options); !obstacle.empty())
    fail("the rows of {} cannot be streamed: {}. Leave out --stream", source, obstacle);
  const auto with_roles = [options](const Dataset& rows, uint64_t /*seed*/) {
    return assign_roles({rows}, options);
  };
  const auto raw = stream_npy_rows(npy_files(source), seed);
  auto data = naming_file(source, [&] { return with_roles(raw, 0); });
  data.stream = raw.stream->mapped(with_roles);
  return data;
}

SpelledData load_with_spelling(const std::string& source, ReadOptions options) {
  options.drop_missing = false;
  auto raw = read_source(source, options, /*spelled=*/true);
  SpelledData result{{}, std::exchange(raw.spelling, std::nullopt)};
  result.data = naming_file(source, [&] { return assign_roles(raw, options); });
  if (!result.spelling) return result;
  raw.data.values = raw.places;
  raw.data.column_words.clear();
  const bool labels_elsewhere = !options.labels.empty() && !find_column(raw.data, options.labels);
  result.places = assign_roles(raw, options);
  if (labels_elsewhere) result.places.labels = torch::full({result.places.rows()}, NAN, torch::kDouble);
  return result;
}

}  // namespace detail

Dataset load_data(const std::string& source, const ReadOptions& options) {
  auto raw = detail::read_source(source, options);
  return detail::naming_file(source, [&] { return detail::assign_roles(std::move(raw), options); });
}

}  // namespace harmonium
