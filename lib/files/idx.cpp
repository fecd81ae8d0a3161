#include "files/idx.hpp"

namespace harmonium::detail {
namespace {

const std::map<char, torch::ScalarType>& idx_types() {
  static const std::map<char, torch::ScalarType> by_code{{8, torch::kByte},   {9, torch::kChar},
                                                         {11, torch::kShort}, {12, torch::kInt},
                                                         {13, torch::kFloat}, {14, torch::kDouble}};
  return by_code;
}

}  // namespace

bool is_idx(std::string_view bytes) {
  return bytes.size() >= 4 && bytes[0] == 0 && bytes[1] == 0 && idx_types().contains(bytes[2]) &&
         bytes[3] > 0;
}

Tensor parse_idx(std::string_view bytes) {
  if (!is_idx(bytes)) fail("this is not an IDX file");
  std::vector<int64_t> shape(static_cast<unsigned char>(bytes[3]));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = static_cast<int64_t>(read_unsigned(bytes, 4 + 4 * axis, 4, true));
  const auto values = bytes.substr(4 + 4 * shape.size());
  auto array = read_array(values, shape, idx_types().at(bytes[2]), true);
  if (array.nbytes() != values.size())
    fail("{} bytes follow the IDX array; the file is damaged", values.size() - array.nbytes());
  return array;
}

LabelledPictures parse_cifar(std::string_view bytes) {
  constexpr int64_t record = 1 + 3 * 32 * 32;
  if (bytes.empty() || bytes.size() % record != 0) {
    fail(
        "{} bytes are not a whole number of CIFAR-10's {}-byte records; the file is cut off or of another "
        "kind",
        bytes.size(), record);
  }
  const auto records = read_array(bytes, {std::ssize(bytes) / record, record}, torch::kByte, false);
  const auto labels = records.select(1, 0).to(torch::kLong);
  if (labels.max().item<int64_t>() > 9) fail("a record's label is above 9, so this is not a CIFAR-10 file");
  return {records.slice(1, 1).unflatten(1, {3, 32, 32}), labels};
}

}  // namespace harmonium::detail
