#include "files/arrays.hpp"

#include "files/archive.hpp"
#include "files/mat.hpp"
#include "files/npy.hpp"
#include "files/safetensors.hpp"
#include "files/sparse.hpp"

namespace harmonium::detail {

std::optional<Arrays> read_arrays(const Path& path, std::string_view bytes) {
  Arrays arrays;
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6")) {
    auto members = unpack_archive(bytes);
    if (is_scipy_sparse(members))
      return Arrays{{"matrix", {[members] { return parse_scipy_sparse(members); }}}};
    for (auto& [name, content] : members) {
      if (name.starts_with("xl/") || name == "content.xml")
        fail("this is a spreadsheet's own format; save the sheet as CSV");
      if (!name.ends_with(".npy")) continue;
      arrays[name.substr(0, name.size() - 4)] = {[member = std::move(content)] { return parse_npy(member); }};
    }
    return arrays;
  }
  if (is_mat(path, bytes)) return read_mat(path, bytes);
  if (!is_safetensors(bytes) && path.extension() != ".safetensors") return std::nullopt;
  const auto file = parse_safetensors(bytes, [&](const std::string& name, const std::string& refusal) {
    arrays[name] = {[refusal]() -> Tensor { throw Error(refusal); }, false};
  });
  for (const auto& [name, array] : file.tensors) arrays[name] = {[array] { return array; }};
  return arrays;
}

}  // namespace harmonium::detail
