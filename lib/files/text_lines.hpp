#pragma once

#include "util/fail.hpp"
#include "util/text.hpp"

namespace harmonium::detail {

/// What spaces, tabs and line ends divide.
inline std::vector<std::string_view> fields_of(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  std::vector<std::string_view> fields;
  for (auto begin = text.find_first_not_of(blanks); begin != std::string_view::npos;) {
    const auto end = text.find_first_of(blanks, begin);
    fields.push_back(text.substr(begin, end - begin));
    begin = text.find_first_not_of(blanks, end);
  }
  return fields;
}

template <typename Number>
Number number_in(std::string_view field) {
  const auto number = parse<Number>(field);
  if (!number) fail("{:?} stands where a number should; the file is damaged", field.substr(0, 40));
  return *number;
}

}  // namespace harmonium::detail
