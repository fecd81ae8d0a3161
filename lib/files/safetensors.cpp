#include "files/safetensors.hpp"

#include <nlohmann/json.hpp>

#include "util/text.hpp"

namespace harmonium::detail {
namespace {

using nlohmann::json;

constexpr int format_version = 1;

const std::map<std::string, torch::ScalarType>& safetensors_types() {
  static const std::map<std::string, torch::ScalarType> by_name{
      {"BOOL", torch::kBool},  {"U8", torch::kByte},          {"U16", torch::kUInt16},
      {"U32", torch::kUInt32}, {"U64", torch::kUInt64},       {"I8", torch::kChar},
      {"I16", torch::kShort},  {"I32", torch::kInt},          {"I64", torch::kLong},
      {"F16", torch::kHalf},   {"BF16", torch::kBFloat16},    {"F32", torch::kFloat},
      {"F64", torch::kDouble}, {"C64", torch::kComplexFloat}, {"C128", torch::kComplexDouble}};
  return by_name;
}

Tensor parse_tensor(const std::string& name, const json& entry, std::string_view data) {
  const auto [begin, end] = entry.at("data_offsets").get<std::pair<uint64_t, uint64_t>>();
  if (begin > end || end > data.size())
    fail("array '{}' lies past the end of the file, which is cut off or damaged", name);
  auto array = read_array(data.substr(begin, end - begin), entry.at("shape").get<std::vector<int64_t>>(),
                          safetensors_types().at(entry.at("dtype").get<std::string>()), false);
  if (array.nbytes() != end - begin)
    fail("array '{}' has more bytes than its shape; the file is damaged", name);
  return array;
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes[8] == '{' && bytes[7] == 0 && bytes[6] == 0;
}

TensorFile parse_safetensors(std::string_view bytes, const OnUnknownType& on_unknown) {
  if (!is_safetensors(bytes)) fail("this is not a safetensors file, or it is cut off");
  const auto length = read_unsigned(bytes, 0, 8, false);
  if (length > bytes.size() - 8) fail("the file is cut off inside its header; copy it again");
  const auto data = bytes.substr(8 + length);
  TensorFile file;
  try {
    // Whole numbers only, at shallow depth: anything else would be converted by guesswork.
    const auto header =
        json::parse(bytes.substr(8, length), [](int depth, json::parse_event_t /*event*/, const json& value) {
          if (depth > 8 || value.is_number_float()) fail("the safetensors header is damaged");
          return true;
        });
    size_t total = 0;
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") {
        if (!entry.is_null()) entry.get_to(file.metadata);
        continue;
      }
      // A model may hold complex numbers, but data may not.
      const auto type = safetensors_types().find(entry.at("dtype").get<std::string>());
      if (type == safetensors_types().end() || (on_unknown && c10::isComplexType(type->second))) {
        const auto refusal = fmt::format("array '{}' has the unsupported type {}; save it as float32", name,
                                         entry.at("dtype").dump());
        if (!on_unknown) throw Error(refusal);
        on_unknown(name, refusal);
        continue;
      }
      total += (file.tensors[name] = parse_tensor(name, entry, data)).nbytes();
      if (total > data.size()) fail("the arrays overlap; the file is damaged");
    }
  } catch (const json::exception& error) {
    fail("the safetensors header is damaged ({})", error.what());
  }
  return file;
}

std::string format_safetensors(const TensorFile& file) {
  // Wider types first, which keeps every array aligned.
  std::vector<std::pair<std::string, Tensor>> arrays(file.tensors.begin(), file.tensors.end());
  for (auto& [name, array] : arrays) {
    constexpr int64_t largest_sparse = 1 << 28;
    if (array.layout() == torch::kStrided) continue;
    if (array.numel() > largest_sparse)
      fail("the sparse '{}' is too large to save as a dense array; hold its indices and values instead",
           name);
    array = array.to_dense();
  }
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const auto& entry) { return entry.second.element_size(); });
  json header{{"__metadata__", file.metadata}};
  size_t offset = 0;
  for (const auto& [name, array] : arrays) {
    const auto type = std::ranges::find(safetensors_types(), array.scalar_type(),
                                        [](const auto& entry) { return entry.second; });
    if (type == safetensors_types().end())
      fail("'{}' holds {} values, which cannot be saved", name, c10::toString(array.scalar_type()));
    header[name] = {{"dtype", type->first},
                    {"shape", array.sizes().vec()},
                    {"data_offsets", {offset, offset + array.nbytes()}}};
    offset += array.nbytes();
  }
  auto text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.append((8 - text.size() % 8) % 8, ' ');
  std::string bytes;
  bytes.reserve(8 + text.size() + offset);
  for (size_t i = 0; i < 8; ++i) bytes.push_back(static_cast<char>(text.size() >> (8 * i)));
  bytes += text;
  for (const auto& [name, array] : arrays)
    bytes += bytes_of(array.detach().cpu().resolve_conj().contiguous());
  return bytes;
}

void stamp_format(TensorFile& file, const std::string& format) {
  file.metadata["format"] = format;
  file.metadata["format_version"] = std::to_string(format_version);
}

void require_format(const TensorFile& file, const std::string& format) {
  const auto& metadata = file.metadata;
  if (!metadata.contains("format") || metadata.at("format") != format ||
      !metadata.contains("format_version")) {
    fail("this is not a {} file", format);
  }
  const auto version = parse<int>(metadata.at("format_version"));
  if (!version || *version < 1 || *version > format_version) {
    fail("the format version is {}, and this release reads up to {}; use a newer Harmonium",
         metadata.at("format_version"), format_version);
  }
}

}  // namespace harmonium::detail
