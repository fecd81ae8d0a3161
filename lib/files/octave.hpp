#pragma once

#include "files/arrays.hpp"

namespace harmonium::detail {

/// The text that Octave's `save` writes by default, whatever the file is called.
bool is_octave_text(std::string_view text);
Arrays read_octave_text(std::string_view text);

}  // namespace harmonium::detail
