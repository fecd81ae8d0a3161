#pragma once

#include <filesystem>
#include <variant>

#include "harmonium/evaluation.hpp"
#include "harmonium/model_file.hpp"

// Tables, charts and pictures, and a page to show them on.
namespace harmonium {

/// With its standard error; NaN for no values.
Estimate mean_with_error(const std::vector<double>& values);

/// Results in rows and columns. A cell is text, a number, or a number with its standard error.
struct ResultTable {
  /// One entry.
  using Cell = std::variant<std::string, double, Estimate>;

  std::vector<std::string> header;        ///< The columns' names.
  std::vector<std::vector<Cell>> rows{};  ///< Each as long as the header.

  /// In full precision, with a column of its own for each standard error. Text stays text in a spreadsheet.
  std::string csv() const;
  /// Aligned, for a terminal.
  std::string text() const;
};

/// A cell for reading: an estimate is rounded to two digits of its error.
std::string readable(const ResultTable::Cell& cell);

/// Curves with error bars.
struct Chart {
  /// One curve.
  struct Series {
    std::string name;           ///< In the legend.
    std::vector<double> x{};    ///< Of each point.
    std::vector<Estimate> y{};  ///< Of each point, with its standard error.
    size_t colour = 0;   ///< Colours have markers of their own, so that they need not be told apart by hue.
    size_t dash = 0;     ///< The line's pattern; 0 is solid.
    bool joined = true;  ///< Whether a line connects the points.
  };

  std::string title;             ///< Shown above it.
  std::string x_label;           ///< Of the horizontal axis.
  std::string y_label;           ///< Of the vertical axis.
  std::vector<Series> series{};  ///< In the legend's order.

  /// A whole SVG document, with its legend. Bars span one standard error each way.
  std::string svg() const;
  /// The same points as rows.
  ResultTable table() const;
};

/// One self-contained HTML page. Each figure and table is also saved, under its `name`, in a folder beside
/// it. All text that it is given stays text.
class Page {
 public:
  /// An empty page.
  explicit Page(std::string title) : title_(std::move(title)) {}

  /// A section that gets no content is left out.
  void section(const std::string& heading, const std::string& explanation);
  /// A paragraph in the present section.
  void note(const std::string& text);
  /// Source code, with its lines as they are.
  void code(const std::string& text);
  /// The file is CSV.
  void table(const std::string& name, const ResultTable& table);
  /// Saved as SVG, and its points as CSV.
  void chart(const std::string& name, const Chart& chart);
  /// What is derived from the model's energy, as MathML. The file is LaTeX.
  void formulas(const std::string& name, const std::string& caption, Model& model);
  /// `picture` is bytes, [channels, height, width].
  void picture(const std::string& name, const std::string& caption, const Tensor& picture);
  /// Booleans of [sites, sites]: the predicted contacts, over the known ones unless those are undefined.
  /// The axes show the sites' `numbers`, or else count from 1.
  void contact_map(const std::string& name, const std::string& caption, const Tensor& predicted,
                   const Tensor& known, const Tensor& numbers = {});
  /// Nodes on a circle, joined where the symmetric `weights` are not zero.
  void network(const std::string& name, const std::string& caption, const std::vector<std::string>& nodes,
               const Tensor& weights);

  /// Returns the folder of figures and tables.
  std::filesystem::path write(const std::filesystem::path& file) const;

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

/// Raw rows side by side as one picture of bytes. Refuses a model whose rows are neither pictures nor
/// squares.
Tensor draw_pictures(const SavedModel& saved, const Tensor& rows);

/// A picture of each matrix whose columns are directions in the visible space, mapped back through the
/// preprocessing. Filters are sorted by their units' activation on `v`, or without `v` by their length.
NamedTensors draw_filters(const SavedModel& saved, const Tensor& v = {});

}  // namespace harmonium
