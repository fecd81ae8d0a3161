#include "files/arrays.hpp"

#include "files/archive.hpp"
#include "files/mat.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"

namespace harmonium::detail {

std::optional<Arrays> read_arrays(const Path& path, std::string_view bytes) {
  Arrays arrays;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) {
    for (auto& [name, content] : unpack_archive(bytes)) {
      if (name.starts_with("xl/") || name == "content.xml")
        fail("this is a spreadsheet's own format; save the sheet as CSV");
      if (!name.ends_with(".npy")) continue;
      arrays[name.substr(0, name.size() - 4)] = [member = std::move(content)] { return parse_npy(member); };
    }
    return arrays;
  }
  if (is_mat(path, bytes)) return read_mat(path, bytes);
  if (!is_safetensors(bytes) && path.extension() != ".safetensors") return std::nullopt;
  for (const auto& [name, array] : parse_safetensors(bytes).tensors) arrays[name] = [array] { return array; };
  return arrays;
}

}  // namespace harmonium::detail
