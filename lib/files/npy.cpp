#include "files/npy.hpp"

#include "files/archive.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

const std::map<std::string, torch::ScalarType, std::less<>>& npy_types() {
  static const std::map<std::string, torch::ScalarType, std::less<>> by_code{
      {"b1", torch::kBool},   {"u1", torch::kByte}, {"u2", torch::kUInt16}, {"u4", torch::kUInt32},
      {"u8", torch::kUInt64}, {"i1", torch::kChar}, {"i2", torch::kShort},  {"i4", torch::kInt},
      {"i8", torch::kLong},   {"f2", torch::kHalf}, {"f4", torch::kFloat},  {"f8", torch::kDouble}};
  return by_code;
}

/// The rest of the header, a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const auto colon = header.find(':', header.find(key));
  const auto value = colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
  if (value.empty()) fail("the .npy header has no '{}'; the file is damaged", key);
  return value;
}

std::vector<int64_t> parse_shape(std::string_view text) {
  const auto close = text.find(')');
  if (text.front() != '(' || close == std::string_view::npos) fail("the .npy header's shape is damaged");
  std::vector<int64_t> shape;
  for (auto part : split(text.substr(1, close - 1), ',')) {
    part = trim(part);
    if (part.ends_with('L')) part.remove_suffix(1);  // Python 2's long integers
    if (part.empty()) continue;
    const auto size = parse<int64_t>(part);
    if (!size) fail("the .npy header's shape is damaged");
    shape.push_back(*size);
  }
  return shape;
}

}  // namespace

NpyHeader parse_npy_header(std::string_view bytes) {
  if (!bytes.starts_with(npy_magic)) fail("this is not a .npy array");
  const auto version = read_unsigned(bytes, 6, 1, false);
  if (version < 1 || version > 3) fail("the .npy format version is {}, and only 1 to 3 are known", version);
  const size_t start = version == 1 ? 10 : 12;
  const auto length = read_unsigned(bytes, 8, start - 8, false);
  if (bytes.size() < start + length) fail("the file is cut off inside its header; copy it again");
  const auto header = bytes.substr(start, length);

  auto code = value_of(header, "descr");
  if (code.front() == '[')
    fail(
        "the array has named fields; save a plain array, as "
        "numpy.lib.recfunctions.structured_to_unstructured makes");
  code = code.substr(1, code.find(code.front(), 1) - 1);
  const bool big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.size(), code.find_first_not_of("<>|=")));
  if (code.starts_with('O'))
    fail("the array holds pickled Python objects, which are never loaded; save a numeric array");
  const auto type = npy_types().find(code);
  if (type == npy_types().end())
    fail("the array's type {:?} is not a real number of up to 64 bits; convert it with astype(float)", code);

  auto shape = parse_shape(value_of(header, "shape"));
  const auto order = value_of(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) fail("the .npy header's order is damaged");
  return {shape, type->second, big_endian, order.starts_with("True"), start + length};
}

Tensor NpyHeader::array(std::string_view values, const std::shared_ptr<std::string>& owner) const {
  if (!column_major) return read_array(values, shape, type, big_endian, owner);
  return reverse_axes(read_array(values, {shape.rbegin(), shape.rend()}, type, big_endian));
}

Tensor parse_npy(std::string_view bytes, const std::shared_ptr<std::string>& owner) {
  const auto header = parse_npy_header(bytes);
  return header.array(bytes.substr(header.length), owner);
}

std::string format_npy(const Tensor& array) {
  const auto values = array.detach().cpu().contiguous();
  const auto type =
      std::ranges::find(npy_types(), values.scalar_type(), [](const auto& entry) { return entry.second; });
  if (type == npy_types().end())
    fail("a .npy file cannot hold {} values", c10::toString(values.scalar_type()));
  auto header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                            values.element_size() == 1 ? '|' : '<', type->first,
                            fmt::join(values.sizes(), ", "), values.dim() == 1 ? "," : "");
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  std::string bytes(npy_magic);
  bytes += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes.append(header).append(bytes_of(values));
  return bytes;
}

std::string format_npz(const NamedTensors& arrays) {
  Members members;
  for (const auto& [name, array] : arrays) members[name + ".npy"] = format_npy(array);
  return pack_zip(members);
}

}  // namespace harmonium::detail
