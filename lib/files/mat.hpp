#pragma once

#include "files/arrays.hpp"

namespace harmonium::detail {

bool is_mat(const Path& path, std::string_view bytes);

/// MATLAB files of version 4 to 7.3. A field of a struct is named "struct.field".
Arrays read_mat(const Path& path, std::string_view bytes);

}  // namespace harmonium::detail
