#pragma once

#include <map>
#include <string>
#include <string_view>

namespace harmonium::detail {

using Members = std::map<std::string, std::string>;

/// The files in a zip or a gzipped tar archive, by their names inside it.
Members unpack_archive(std::string_view bytes);

std::string gunzip(std::string_view bytes);

std::string pack_zip(const Members& members);

}  // namespace harmonium::detail
