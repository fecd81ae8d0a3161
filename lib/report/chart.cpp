#include "harmonium/report.hpp"

#include "util/fail.hpp"
#include "util/markup.hpp"

namespace harmonium {
namespace {

using detail::escape_markup;

constexpr double chart_width = 440, left = 72, right = 414, top = 36, bottom = 250, legend_top = 308,
                 legend_step = 19;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array colours{"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"};
constexpr std::array dashes{"none", "7 4", "2 3"};
constexpr std::array markers{"m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0", "m-3-3h6v6h-6z", "m0-4l4 7h-8z",
                             "m0-4l4 4-4 4-4-4z", "m0 4l4-7h-8z"};

/// A range that ends on round ticks.
struct Axis {
  Axis(const std::vector<double>& values, double first_pixel, double last_pixel)
      : start(first_pixel), end(last_pixel) {
    auto [least, greatest] =
        values.empty() ? std::ranges::minmax_result<double>{0, 1} : std::ranges::minmax(values);
    if (greatest - least <= 1e-6 * std::abs(greatest)) {
      const double margin = greatest == 0 ? 1 : 0.05 * std::abs(greatest);
      least -= margin;
      greatest += margin;
    }
    const double rough = (greatest - least) / 6;
    const double decade = std::pow(10, std::floor(std::log10(rough)));
    step = decade * (rough <= decade ? 1 : rough <= 2 * decade ? 2 : rough <= 5 * decade ? 5 : 10);
    first = std::floor(least / step + 1e-9);
    ticks = static_cast<int>(std::ceil(greatest / step - 1e-9) - first);
  }

  double tick(int i) const { return (first + i) * step + 0.0; }
  double pixel(double value) const { return start + (end - start) * (value / step - first) / ticks; }

  double start, end, step, first;
  int ticks;
};

std::string label(double x, double y, const std::string& text, const char* attributes) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", x, y, attributes, escape_markup(text));
}

std::string stroke(const std::string& path, const char* colour, double width, const char* dash = "none") {
  return fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" stroke-dasharray="{}"/>)",
                     path, colour, width, dash);
}

std::string draw_axes(const Chart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (int i = 0; i <= x.ticks; ++i) {
    svg += stroke(fmt::format("M{:.1f} {}v5", x.pixel(x.tick(i)), bottom), "#444", 1);
    svg +=
        label(x.pixel(x.tick(i)), bottom + 19, fmt::format("{:.6g}", x.tick(i)), R"(text-anchor="middle")");
  }
  for (int i = 0; i <= y.ticks; ++i) {
    svg += stroke(fmt::format("M{} {:.1f}H{}", left, y.pixel(y.tick(i)), right), "#e2e2e2", 1);
    svg += label(left - 6, y.pixel(y.tick(i)) + 4, fmt::format("{:.6g}", y.tick(i)), R"(text-anchor="end")");
  }
  return svg + stroke(fmt::format("M{} {}V{}H{}", left, top, bottom, right), "#444", 1) +
         label(8, 18, chart.title, R"(font-weight="bold" font-size="15")") +
         label((left + right) / 2, bottom + 38, chart.x_label, R"(text-anchor="middle")") +
         label(-(top + bottom) / 2, 14, chart.y_label, R"x(text-anchor="middle" transform="rotate(-90)")x");
}

std::string draw_series(const Chart::Series& series, const Axis& x, const Axis& y, double legend_y) {
  const auto* colour = colours[series.colour % colours.size()];
  const auto* marker = markers[series.colour % markers.size()];
  std::string line;
  std::string bars;
  std::string points = fmt::format("M{} {}{}", left + 16, legend_y, marker);
  const size_t marker_spacing = series.joined ? 1 + series.x.size() / 12 : 1;
  for (size_t i = 0; i < series.x.size(); ++i) {
    const auto [value, error] = series.y[i];
    if (!std::isfinite(value)) continue;
    const auto place = fmt::format("{:.1f} {:.1f}", x.pixel(series.x[i]), y.pixel(value));
    line += (line.empty() ? "M" : "L") + place;
    if (i % marker_spacing == 0) points += "M" + place + marker;
    if (error > 0 && std::isfinite(error))
      bars += fmt::format("M{:.1f} {:.1f}m-5 0h10m-5 0V{:.1f}m-5 0h10", x.pixel(series.x[i]),
                          y.pixel(value - error), y.pixel(value + error));
  }
  line += fmt::format("M{} {}h32", left, legend_y);
  constexpr size_t longest_name = 44;
  auto name = series.name;
  if (name.size() > longest_name) {
    auto cut = name.size() - longest_name;
    while ((static_cast<unsigned char>(name[cut]) & 0xC0U) == 0x80U) ++cut;  // not inside a character
    name = "…" + name.substr(cut);
  }
  return (series.joined ? stroke(line, colour, 1.8, dashes[series.dash % dashes.size()]) : "") +
         stroke(bars, colour, 1) +
         fmt::format(R"(<path d="{}" fill="{}" opacity="{}"/>)", points, colour, series.joined ? 1 : 0.6) +
         label(left + 40, legend_y + 4, name, "");
}

}  // namespace

std::string Chart::svg() const {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const auto& one : series) {
    xs.insert(xs.end(), one.x.begin(), one.x.end());
    for (const auto& [value, error] : one.y) {
      const double reach = std::isfinite(error) ? error : 0;
      if (std::isfinite(value)) ys.insert(ys.end(), {value - reach, value + reach});
    }
  }
  const Axis x(xs, left, right);
  const Axis y(ys, bottom, top);
  auto body = draw_axes(*this, x, y);
  double legend_y = legend_top;
  for (const auto& one : series)
    body += draw_series(one, x, y, std::exchange(legend_y, legend_y + legend_step));
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}" role="img" font-family="Helvetica, Arial, sans-serif" )"
      R"(font-size="13" fill="#222"><title>{}</title><rect width="100%" height="100%" fill="#fff"/>{}</svg>)",
      chart_width, legend_y - 4, escape_markup(title), body);
}

ResultTable Chart::table() const {
  ResultTable result{{"series", x_label, y_label}};
  for (const auto& one : series) {
    for (size_t i = 0; i < one.x.size(); ++i) {
      result.rows.push_back(
          {one.name, one.x[i], one.y[i].error == 0 ? ResultTable::Cell(one.y[i].value) : one.y[i]});
    }
  }
  return result;
}

}  // namespace harmonium
