#include <fmt/format.h>

#include <complex>
#include <numbers>

#include "harmonium/report.hpp"
#include "util/markup.hpp"

// Figures of pairs of units.
namespace harmonium {
namespace {

constexpr auto blue = "#0072B2", vermilion = "#D55E00", pale = "#ccc";

std::string square_drawing(const std::string& caption, const std::string& body,
                           const std::vector<std::pair<const char*, const char*>>& legend) {
  std::string keys;
  for (int x = 40; const auto& [colour, meaning] : legend) {
    keys += fmt::format(
        R"(<rect x="{}" y="424" width="11" height="11" fill="{}"/><text x="{}" y="434">{}</text>)", x, colour,
        x + 15, meaning);
    x += 125;
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 420 444" role="img" font-family="Helvetica, Arial, sans-serif" )"
      R"(font-size="13" fill="#222"><title>{}</title><rect width="100%" height="100%" fill="#fff"/>{}{}</svg>)",
      detail::escape_markup(caption), body, keys);
}

std::string captioned(const std::string& caption, const std::string& drawing) {
  return fmt::format("<figure><figcaption>{}</figcaption>{}</figure>\n", detail::escape_markup(caption),
                     drawing);
}

/// The cells that are true, as squares or as the smaller crosses that need no colour to be told apart.
std::string marked_cells(const Tensor& cells, const char* colour, bool crosses) {
  std::string path;
  const auto places = cells.nonzero();
  const auto place = places.accessor<int64_t, 2>();
  for (int64_t k = 0; k < places.size(0); ++k)
    path += fmt::format("M{} {}{}", place[k][1], place[k][0], crosses ? "l1 1m0-1l-1 1" : "h1v1h-1z");
  return crosses ? fmt::format(R"(<path d="{}" stroke="{}" stroke-width="0.4"/>)", path, colour)
                 : fmt::format(R"(<path d="{}" fill="{}"/>)", path, colour);
}

/// At most 16 characters.
std::string short_label(const std::string& name) {
  size_t end = 0;
  for (int count = 0; end < name.size() && count < 16; ++count) {
    for (++end; end < name.size() && (static_cast<unsigned char>(name[end]) & 0xC0U) == 0x80U;) ++end;
  }
  return detail::escape_markup(name.substr(0, end));
}

}  // namespace

void Page::contact_map(const std::string& name, const std::string& caption, const Tensor& predicted,
                       const Tensor& known, const Tensor& numbers) {
  const auto sites = predicted.size(0);
  const double cell = 370.0 / static_cast<double>(sites);
  auto body = fmt::format(
      R"svg(<rect x="40" y="10" width="370" height="370" fill="none" stroke="#222"/><text x="225" y="414" text-anchor="middle">site</text>)svg"
      R"svg(<g transform="translate(40 10) scale({:.5g})">{}</g>)svg",
      cell,
      known.defined() ? marked_cells(known, pale, false) + marked_cells(predicted & known, blue, false) +
                            marked_cells(predicted & ~known, vermilion, true)
                      : marked_cells(predicted, blue, false));
  const int64_t spacing = sites <= 80 ? 10 : sites <= 400 ? 50 : 200;
  for (int64_t site = 1; site <= sites; site += site == 1 ? spacing - 1 : spacing) {
    const double along = (static_cast<double>(site) - 0.5) * cell;
    body += fmt::format(
        R"(<text x="{0:.1f}" y="396" text-anchor="middle">{2}</text><text x="35" y="{1:.1f}" text-anchor="end">{2}</text>)",
        40 + along, 15 + along, numbers.defined() ? numbers[site - 1].item<int64_t>() : site);
  }
  files_[name + ".svg"] =
      known.defined()
          ? square_drawing(
                caption, body,
                {{blue, "predicted, true"}, {vermilion, "predicted, false"}, {pale, "known contact"}})
          : square_drawing(caption, body, {{blue, "predicted"}});
  sections_.back().figures += captioned(caption, files_[name + ".svg"]);
}

void Page::network(const std::string& name, const std::string& caption, const std::vector<std::string>& nodes,
                   const Tensor& weights) {
  const auto count = static_cast<double>(nodes.size());
  const auto point = [&](int64_t node) {
    return std::complex(210.0, 210.0) +
           std::polar(125.0, 2 * std::numbers::pi * static_cast<double>(node) / count);
  };
  std::string body;
  const auto strongest = weights.abs().max().item<double>();
  for (const auto& edge : weights.triu(1).nonzero().unbind()) {
    const auto i = edge[0].item<int64_t>(), j = edge[1].item<int64_t>();
    const auto weight = weights[i][j].item<double>();
    const auto bend = 0.3 * (point(i) + point(j)) + 0.4 * std::complex(210.0, 210.0);
    body += fmt::format(
        R"(<path d="M{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}" fill="none" stroke="{}" stroke-width="{:.2f}" opacity="0.8"{}/>)",
        point(i).real(), point(i).imag(), bend.real(), bend.imag(), point(j).real(), point(j).imag(),
        weight > 0 ? blue : vermilion, 0.3 + 4 * std::abs(weight) / strongest,
        weight > 0 ? "" : R"( stroke-dasharray="6 3")");
  }
  for (int64_t node = 0; node < std::ssize(nodes); ++node) {
    const bool left = point(node).real() < 209.9;
    body += fmt::format(
        R"svg(<g transform="translate({:.1f} {:.1f}) rotate({:.1f})"><circle r="{:.1f}"/><text x="{}" dy="0.35em" font-size="{:.1f}" text-anchor="{}">{}</text></g>)svg",
        point(node).real(), point(node).imag(), 360 * static_cast<double>(node) / count + (left ? 180 : 0),
        std::min(4.0, 250 / count), left ? -7 : 7, std::min(11.0, 750 / count), left ? "end" : "start",
        short_label(nodes[node]));
  }
  files_[name + ".svg"] =
      square_drawing(caption, body, {{blue, "positive"}, {vermilion, "negative, dashed"}});
  sections_.back().figures += captioned(caption, files_[name + ".svg"]);
}

}  // namespace harmonium
