#pragma once

#include <set>

#include "ir/formula/formula.hpp"

namespace harmonium::detail {

/// Writes formulas as the bodies of Python functions. A constant is [width] or [height, width], and anything
/// else has an axis of rows in front. The code may use `p`, `v` or `h`, and `zeros`.
class PythonWriter {
 public:
  struct Body {
    std::vector<std::string> statements;
    std::vector<std::string> results;
    int64_t numbers_per_row = 1;  ///< In its largest value.
  };
  Body body(const Formulas& results);

  /// The assignments of the lists of places that the bodies use, for the top of the module.
  const std::vector<std::string>& constants() const { return constants_; }

 private:
  enum class Level : uint8_t { sum, product, power, atom };
  struct Code {
    std::string text;
    Level level = Level::atom;
  };

  Code code(const Symbolic* x);
  Code opened(const Symbolic* x);
  Code sum(const Symbolic* x);
  Code product(const Symbolic* x);
  Code selection(const Symbolic* x);
  std::string from_pattern(const Symbolic* x);
  /// Fit to broadcast against `user`, and bound at least so tightly.
  std::string operand(const Symbolic* x, const Symbolic* user, Level least, bool as_tensor = false);
  std::string places(const Index& index);

  std::map<const Symbolic*, int> uses_;
  std::map<const Symbolic*, Code> known_;
  std::set<std::string> variables_;
  Body body_;
  std::map<Index, std::string> places_;
  std::vector<std::string> constants_;
};

}  // namespace harmonium::detail
