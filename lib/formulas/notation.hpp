#pragma once

#include <string>

#include "harmonium/model.hpp"

namespace harmonium::detail {

/// How a medium writes mathematics. The patterns are for fmt.
struct Notation {
  std::string (*symbol)(const std::string&);   ///< One of ours, such as σ or ĥ.
  std::string (*word)(const std::string&);     ///< Any text, upright, as for a function's name.
  std::string (*name)(const std::string&);     ///< A user's.
  std::string (*sign)(const std::string&);     ///< An operator.
  std::string (*numeral)(const std::string&);  ///< Digits, perhaps with an exponent.
  const char* indexed;                         ///< a thing and its indices
  const char* tagged;                          ///< a symbol and its tag
  const char* power;                           ///< a base and an exponent
  const char* fraction;
  const char* brackets;
  const char* sum;  ///< its range and its summand
  const char* times;
  /// Whether a fraction is written on one line, and so needs brackets.
  bool flat;
};

extern const Notation plain_notation, latex_notation, mathml_notation;

/// One quantity: equations, and then what they leave unsaid.
struct Passage {
  std::string title;
  std::vector<std::string> equations;  ///< In the notation.
  std::string note;                    ///< Plain text.
};
std::vector<Passage> typeset(Model& model, const Notation& notation);

/// Text as it must be written in LaTeX, outside mathematics.
std::string escape_latex(const std::string& text);

}  // namespace harmonium::detail
