#pragma once

#include <optional>
#include <string>
#include <vector>

namespace harmonium::detail {

/// How a column spells numbers that are not plain, such as $1,200 or 12% or 2024-03-14.
struct ColumnFormat {
  std::string
      date{};  ///< As for strftime. The number is then the seconds since 1970, and the rest is unused.
  std::string prefix{};
  std::string suffix{};
  char decimal = '.';
  char group = 0;     ///< Between thousands.
  int decimals = -1;  ///< If every cell has the same number.
  int digits = 0;     ///< That zeros fill a whole number up to.

  /// From `text()`. An empty text is the plain format.
  static ColumnFormat from(const std::string& text);
  std::string text() const;

  std::optional<double> read(const std::string& word) const;
  std::string spell(double number) const;
};

/// The formats that read all these words, one for each distinct meaning. Plain numbers count too.
std::vector<ColumnFormat> formats_of(const std::vector<std::string>& words);

}  // namespace harmonium::detail
