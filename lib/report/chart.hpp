#pragma once

#include "report/table.hpp"

namespace harmonium::detail {

/// Text as it must be written inside HTML or SVG.
std::string escape_markup(std::string_view text);

struct Chart {
  struct Series {
    std::string name;
    std::vector<double> x{};
    std::vector<Estimate> y{};
    size_t colour = 0;  ///< Colours have markers of their own, so that they need not be told apart by hue.
    size_t dash = 0;
    bool joined = true;
  };

  std::string title;
  std::string x_label;
  std::string y_label;
  std::vector<Series> series{};

  /// A whole SVG document, with its legend. Bars span one standard error each way.
  std::string svg() const;
  ResultTable table() const;
};

}  // namespace harmonium::detail
