#include "harmonium/report.hpp"

#include <openssl/evp.h>

#include "files/png.hpp"
#include "formulas/notation.hpp"
#include "harmonium/formulas.hpp"
#include "util/markup.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace {

using detail::escape_markup;
using detail::format_png;
using detail::Path;
using detail::write_file;

constexpr auto head = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 78rem; margin: 0 auto; padding: 1rem; }
h1, p, figcaption { overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; }
h2 { font-size: 1.25rem; margin: 2rem 0 .3rem; padding-top: .8rem; border-top: 1px solid #ddd; }
h3 { font-size: 1rem; margin: 1rem 0 .3rem; overflow-wrap: anywhere; }
math { width: fit-content; margin: .4rem 1rem; }
p { max-width: 48rem; margin: .3rem 0 .8rem; color: #444; }
.note { border-left: 4px solid #E69F00; padding-left: .7rem; }
.scroll { overflow-x: auto; margin-bottom: 1rem; }
pre { font-size: .85rem; background: #f5f5f2; padding: .8rem; border-radius: 4px; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: left; }
td { white-space: nowrap; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 22rem), 1fr)); gap: 1.5rem; }
figure { margin: 0; }
svg, img { width: 100%; height: auto; }
img { image-rendering: pixelated; max-height: 30rem; object-fit: contain; object-position: left; }
figcaption { font-size: .9rem; font-weight: 600; }
</style>
)";

std::string base64(const std::string& bytes) {
  std::string text(4 * ((bytes.size() + 2) / 3) + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

}  // namespace

void Page::section(const std::string& heading, const std::string& explanation) {
  sections_.push_back({heading, explanation});
}

void Page::note(const std::string& text) {
  sections_.back().blocks += fmt::format("<p class=\"note\">{}</p>\n", escape_markup(text));
}

void Page::code(const std::string& text) {
  auto& html = sections_.back().blocks;
  html += "<pre class=\"scroll\">";
  for (const auto line : detail::split(text, '\n')) html += escape_markup(std::string(line)) + '\n';
  html += "</pre>\n";
}

void Page::table(const std::string& name, const ResultTable& table) {
  if (table.rows.empty()) return;
  files_[name + ".csv"] = table.csv();
  auto& html = sections_.back().blocks;
  html += "<div class=\"scroll\"><table><tr>";
  for (const auto& heading : table.header) html += fmt::format("<th>{}</th>", escape_markup(heading));
  for (const auto& row : table.rows) {
    html += "</tr>\n<tr>";
    for (const auto& cell : row) {
      html += fmt::format("<td>{}</td>", escape_markup(readable(cell)));
    }
  }
  html += "</tr></table></div>\n";
}

void Page::chart(const std::string& name, const Chart& chart) {
  if (chart.series.empty()) return;
  files_[name + ".csv"] = chart.table().csv();
  sections_.back().figures += fmt::format("<figure>{}</figure>\n", files_[name + ".svg"] = chart.svg());
}

void Page::formulas(const std::string& name, const std::string& caption, Model& model) {
  files_[name + ".tex"] = formulas_as_latex(model);
  auto& html = sections_.back().blocks;
  for (const auto& [title, equations, note] : detail::typeset(model, detail::mathml_notation)) {
    html +=
        fmt::format("<h3>{}: {}</h3>\n<div class=\"scroll\">", escape_markup(caption), escape_markup(title));
    for (const auto& equation : equations)
      html += fmt::format("<math display=\"block\">{}</math>\n", equation);
    html += fmt::format("</div>{}\n", note.empty() ? "" : "<p>" + escape_markup(note) + "</p>");
  }
}

void Page::picture(const std::string& name, const std::string& caption, const Tensor& picture) {
  sections_.back().figures += fmt::format(
      "<figure><figcaption>{0}</figcaption><img alt=\"{0}\" src=\"data:image/png;base64,{1}\"></figure>\n",
      escape_markup(caption), base64(files_[name + ".png"] = format_png(picture)));
}

Path Page::write(const Path& file) const {
  auto folder = Path(file).replace_extension().concat("-files");
  auto html = fmt::format(
      "{0}<title>{1}</title></head><body>\n<h1>{1}</h1>\n<p>Values after ± and error bars are one standard "
      "error. "
      "Every figure and table is also in the folder {2}.</p>\n",
      head, escape_markup(title_), escape_markup(folder.filename().string()));
  for (const auto& [heading, explanation, blocks, figures] : sections_) {
    if (blocks.empty() && figures.empty()) continue;
    html += fmt::format("<h2>{}</h2>\n<p>{}</p>\n{}<div class=\"figures\">{}</div>\n", escape_markup(heading),
                        escape_markup(explanation), blocks, figures);
  }
  for (const auto& [name, bytes] : files_) write_file(folder / name, bytes);
  write_file(file, html + "</body></html>\n");
  return folder;
}

}  // namespace harmonium
