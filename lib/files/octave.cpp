#include "files/octave.hpp"

#include "files/sparse.hpp"
#include "files/text_lines.hpp"

namespace harmonium::detail {
namespace {

/// Lines of "# key: value", and then numbers.
struct OctaveVariable {
  std::map<std::string, std::string> header;
  std::string body;

  bool is(const char* word) const {
    return header.contains("type") && header.at("type").find(word) != std::string::npos;
  }
  bool plain() const {
    return (is("matrix") || is("scalar") || is("bool")) && !is("complex") && !is("struct") &&
           !is("diagonal") && !is("permutation");
  }
  int64_t size(const char* key) const {
    return header.contains(key) ? number_in<uint32_t>(header.at(key)) : 1;
  }

  Tensor decode() const {
    if (!plain()) fail("the variable is not a full or sparse matrix of real numbers; save one");
    const auto fields = fields_of(body);
    const auto require = [](bool holds) {
      if (!holds) fail("the variable's numbers do not fit its size; the file is cut off or damaged");
    };
    if (is("sparse")) {
      require(std::ssize(fields) == 3 * size("nnz"));
      Entries entries;
      for (size_t i = 0; i < fields.size(); i += 3)
        entries.add(int64_t{number_in<uint32_t>(fields[i])} - 1,
                    int64_t{number_in<uint32_t>(fields[i + 1])} - 1, number_in<double>(fields[i + 2]));
      return entries.dense(size("rows"), size("columns"));
    }
    // With "ndims", the sizes come first and the values run down the columns.
    const auto axes = header.contains("ndims") ? size("ndims") : 0;
    std::vector<int64_t> shape;
    std::vector<double> values;
    for (const auto field : fields) {
      if (std::ssize(shape) < axes) {
        shape.insert(shape.begin(), number_in<uint32_t>(field));
      } else {
        values.push_back(field == "NA" ? NAN : number_in<double>(field));
      }
    }
    if (axes == 0) shape = {size("rows"), size("columns")};
    const auto flat = torch::tensor(values, torch::kDouble);
    const auto array = read_array(bytes_of(flat), shape, torch::kDouble, false);
    require(array.numel() == flat.numel());
    return axes == 0 ? array : reverse_axes(array);
  }
};

}  // namespace

bool is_octave_text(std::string_view text) {
  const auto start = text.substr(0, 1024);
  return start.starts_with("# ") && start.find("# name: ") != std::string_view::npos &&
         start.find("\n# type: ") != std::string_view::npos;
}

Arrays read_octave_text(std::string_view text) {
  Arrays arrays;
  std::shared_ptr<OctaveVariable> variable;
  std::string name;
  for (const auto line : split(text, '\n')) {
    const auto colon = line.find(": ");
    if (!line.starts_with("# ") || colon == std::string_view::npos) {
      if (variable && !line.starts_with('#')) variable->body.append(line).push_back('\n');
      continue;
    }
    const std::string key(line.substr(2, colon - std::min<size_t>(colon, 2))),
        value(trim(line.substr(colon + 2, line.find('\r') - colon - 2)));
    if (key == "name") {
      variable = std::make_shared<OctaveVariable>();
      // The fields of two structs may share a name.
      name = arrays.contains(value) ? fmt::format("{}.{}", value, arrays.size()) : value;
    }
    if (!variable) continue;
    variable->header[key] = value;
    arrays[name] = {[variable] { return variable->decode(); }, variable->plain()};
  }
  return arrays;
}

}  // namespace harmonium::detail
