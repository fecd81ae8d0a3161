#include "formulas/notation.hpp"

#include <unicode/unistr.h>

#include "harmonium/formulas.hpp"
#include "util/fail.hpp"
#include "util/markup.hpp"

namespace harmonium {
namespace detail {
namespace {

/// The characters outside ASCII that LaTeX has a command for, in mathematics.
const std::map<char32_t, std::string>& latex_commands() {
  static const std::map<char32_t, std::string> commands{
      {U'α', "\\alpha"}, {U'β', "\\beta"},    {U'γ', "\\gamma"}, {U'δ', "\\delta"}, {U'ε', "\\epsilon"},
      {U'ζ', "\\zeta"},  {U'η', "\\eta"},     {U'θ', "\\theta"}, {U'κ', "\\kappa"}, {U'λ', "\\lambda"},
      {U'μ', "\\mu"},    {U'ν', "\\nu"},      {U'ξ', "\\xi"},    {U'π', "\\pi"},    {U'ρ', "\\rho"},
      {U'σ', "\\sigma"}, {U'τ', "\\tau"},     {U'φ', "\\phi"},   {U'χ', "\\chi"},   {U'ψ', "\\psi"},
      {U'ω', "\\omega"}, {U'Γ', "\\Gamma"},   {U'Δ', "\\Delta"}, {U'Θ', "\\Theta"}, {U'Λ', "\\Lambda"},
      {U'Σ', "\\Sigma"}, {U'Φ', "\\Phi"},     {U'Ψ', "\\Psi"},   {U'Ω', "\\Omega"}, {U'ĥ', "\\hat{h}"},
      {U'′', "{}'"},     {U'∗', "*"},         {U'−', "-"},       {U'₀', "{}_0"},    {U'∞', "\\infty"},
      {U'∫', "\\int"},   {U'∂', "\\partial"}, {U'²', "{}^2"},    {U'½', "\\frac12"}};
  return commands;
}

std::string latex_symbol(const std::string& symbol) {
  if (symbol == "v̂") return "\\hat{v}";
  const auto found = latex_commands().find(icu::UnicodeString::fromUTF8(symbol).char32At(0));
  return "{" + (found != latex_commands().end() ? found->second : symbol) + "}";
}

std::string latex_name(const std::string& name) {
  const bool letter = name.size() == 1 && std::isalpha(static_cast<unsigned char>(name.front())) != 0;
  return letter ? name : fmt::format("\\textit{{{}}}", escape_latex(name));
}

std::string latex_numeral(const std::string& digits) {
  const auto exponent = digits.find('e');
  if (exponent == std::string::npos) return digits;
  return fmt::format("{{{} \\times 10^{{{}}}}}", digits.substr(0, exponent),
                     std::stoi(digits.substr(exponent + 1)));
}

std::string element(const char* tag, const std::string& text, const char* attributes = "") {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, attributes, escape_markup(text));
}

std::string unchanged(const std::string& text) { return text; }

std::string on_one_line(const std::string& text) {
  auto line = text;
  std::ranges::replace_if(line, [](unsigned char letter) { return letter < ' '; }, ' ');
  return line;
}

}  // namespace

std::string escape_latex(const std::string& text) {
  static const std::map<char32_t, std::string> named{{'\\', "backslash"}, {'^', "asciicircum"},
                                                     {'~', "asciitilde"}, {'<', "less"},
                                                     {'>', "greater"},    {'|', "bar"}};
  std::string escaped;
  const auto letters = icu::UnicodeString::fromUTF8(on_one_line(text));
  for (int32_t i = 0; i < letters.length(); i = letters.moveIndex32(i, 1)) {
    const auto code = static_cast<char32_t>(letters.char32At(i));
    if (latex_commands().contains(code)) {
      escaped += fmt::format("\\ensuremath{{{}}}", latex_commands().at(code));
    } else if (named.contains(code)) {
      escaped += fmt::format("\\text{}{{}}", named.at(code));
    } else if (code < 0x7F) {
      const auto letter = static_cast<char>(code);
      escaped += fmt::format(
          "{}{}", std::string_view("#$%&_{}").find(letter) != std::string_view::npos ? "\\" : "", letter);
    } else if (code >= 0xC0 && code <= 0xFF) {
      icu::UnicodeString(static_cast<UChar32>(code)).toUTF8String(escaped);
    } else {
      escaped += fmt::format("[U+{:04X}]", static_cast<uint32_t>(code));  // The standard fonts lack it.
    }
  }
  return escaped;
}

const Notation plain_notation{
    .symbol = unchanged,
    .word = on_one_line,
    .name = on_one_line,
    .sign = [](const std::string& sign) { return sign == "," ? sign : " " + sign + " "; },
    .numeral = unchanged,
    .indexed = "{}[{}]",
    .tagged = "{}<{}>",
    .power = "{}^{}",
    .fraction = "{}/{}",
    .brackets = "({})",
    .sum = "Σ[{}] {}",
    .times = " ",
    .flat = true};

const Notation latex_notation{
    .symbol = latex_symbol,
    .word = [](const std::string& text) { return fmt::format("\\text{{{}}}", escape_latex(text)); },
    .name = latex_name,
    .sign =
        [](const std::string& sign) { return sign == "−"   ? " - "
                                             : sign == "∗" ? " * "
                                                           : " " + sign + " "; },
    .numeral = latex_numeral,
    .indexed = "{{{}}}_{{{}}}",
    .tagged = "{{{}^{{({})}}}}",
    .power = "{{{}}}^{{{}}}",
    .fraction = "\\frac{{{}}}{{{}}}",
    .brackets = "\\left({}\\right)",
    .sum = "\\sum_{{{}}} {}",
    .times = " \\, ",
    .flat = false};

const Notation mathml_notation{
    .symbol = [](const std::string& symbol) { return element("mi", symbol); },
    .word = [](const std::string& text) { return element("mi", text, " mathvariant=\"normal\""); },
    .name = [](const std::string& name) { return element("mi", name); },
    .sign = [](const std::string& sign) { return element("mo", sign); },
    .numeral = [](const std::string& digits) { return element("mn", digits); },
    .indexed = "<msub><mrow>{}</mrow><mrow>{}</mrow></msub>",
    .tagged = "<msup>{}<mrow><mo>(</mo>{}<mo>)</mo></mrow></msup>",
    .power = "<msup><mrow>{}</mrow><mrow>{}</mrow></msup>",
    .fraction = "<mfrac><mrow>{}</mrow><mrow>{}</mrow></mfrac>",
    .brackets = "<mrow><mo>(</mo>{}<mo>)</mo></mrow>",
    .sum = "<munder><mo>∑</mo><mrow>{}</mrow></munder>{}",
    .times = "<mspace width=\"0.17em\"></mspace>",
    .flat = false};

}  // namespace detail

std::string formulas_as_text(Model& model) {
  std::string text;
  for (const auto& [title, equations, note] : detail::typeset(model, detail::plain_notation)) {
    text += title + "\n";
    for (const auto& equation : equations) text += fmt::format("  {}\n", equation);
    if (!note.empty()) text += fmt::format("  {}\n", note);
  }
  return text;
}

std::string formulas_as_latex(Model& model) {
  std::string body;
  for (const auto& [title, equations, note] : detail::typeset(model, detail::latex_notation)) {
    body += fmt::format("\n\\subsection*{{{}}}\n", detail::escape_latex(title));
    // Unlike a display, this breaks a long sum into lines.
    for (const auto& equation : equations) body += fmt::format("\\formula{{{}}}\n", equation);
    if (!note.empty()) body += detail::escape_latex(note) + "\n";
  }
  return fmt::format(R"(\documentclass{{article}}
\usepackage[T1]{{fontenc}}
\usepackage{{amsmath}}
\newcommand{{\formula}}[1]{{\begin{{flushleft}}$\displaystyle #1$\end{{flushleft}}}}
\begin{{document}}
{}
\end{{document}}
)",
                     body);
}

}  // namespace harmonium
