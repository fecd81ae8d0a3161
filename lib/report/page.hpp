#pragma once

#include "files/bytes.hpp"
#include "report/chart.hpp"

namespace harmonium::detail {

/// One self-contained HTML page. Each figure and table is also saved, under its `name`, in a folder beside
/// it. All text that it is given stays text.
class Page {
 public:
  explicit Page(std::string title) : title_(std::move(title)) {}

  /// A section that gets no content is left out.
  void section(const std::string& heading, const std::string& explanation);
  void note(const std::string& text);
  void table(const std::string& name, const ResultTable& table);
  void chart(const std::string& name, const Chart& chart);
  /// `picture` is bytes, [channels, height, width].
  void picture(const std::string& name, const std::string& caption, const Tensor& picture);

  /// Returns the folder of figures and tables.
  Path write(const Path& file) const;

 private:
  struct Section {
    std::string heading;
    std::string explanation;
    std::string blocks{};
    std::string figures{};
  };

  std::string title_;
  std::vector<Section> sections_;
  std::map<std::string, std::string> files_;
};

}  // namespace harmonium::detail
