#pragma once

#include <deque>
#include <map>
#include <string>

#include "ir/selection.hpp"

// Expressions for people and for Python. They are a program's values again, with sums and products flattened
// and like terms merged, so that they read as they would be written by hand.
namespace harmonium::detail {

class Algebra;

/// As for a program's nodes: a vector, with or without an axis of rows before it and a height between.
struct Extent {
  bool rows = false;
  int64_t height = 1;
  int64_t width = 1;

  auto operator<=>(const Extent&) const = default;
};

struct Label {
  std::string symbol;
  bool users = false;  ///< A name that a user chose, which must stay text.
  std::string tag{};   ///< Such as the block's name. It stays text too.

  auto operator<=>(const Label&) const = default;
};

struct Symbolic {
  enum class Op : uint8_t {
    leaf,       // an input, a parameter or a literal
    named,      // its operand, under a label
    sum,        // offset + Σ numbers·operands; a plain number if there are none
    product,    // Π operands^numbers
    spread,     // its operand, repeated to a greater extent
    function,   // of the operands' entries in the same place
    whole,      // of the operands as wholes
    matmul,     // each run of columns of the first operand, times a constant matrix
    gather,     // out[j] = x[index[j]]
    scatter,    // out[index[j]] += x[j]
    indicator,  // 1 at each (index[j], j)
    transpose,
    diagonal,
    fold,  // the sum along the height
  };

  Op op;
  Extent extent{};
  std::vector<const Symbolic*> operands{};
  std::vector<double> numbers{};
  double offset = 0;
  Index index{};
  Label label{};
  /// The code of a leaf, a function or a whole, with $0, $1, … for the operands and $i for the index. For
  /// what is named, a variable's name.
  std::string python{};
  bool positive = false;
  bool tensor = true;  ///< If not, Python has it as a float.

  size_t id = 0;  ///< Operands have lower ids than their users.
  Algebra* algebra = nullptr;

  bool is_number() const { return op == Op::sum && operands.empty(); }
};

/// Equal forms are one object.
struct Formula {
  const Symbolic* form = nullptr;

  const Symbolic* operator->() const { return form; }
  explicit operator bool() const { return form != nullptr; }
};
using Formulas = std::vector<Formula>;

class Algebra {
 public:
  Algebra() = default;
  Algebra(const Algebra&) = delete;
  Algebra& operator=(const Algebra&) = delete;

  Formula make(Symbolic form);
  Formula number(double value, int64_t width = 1);
  Formula literal(const std::vector<double>& values);
  Formula log_two_pi();

  /// Whether to keep the shifts that only guard exponentials against overflow.
  bool guarded = true;

 private:
  using Key =
      std::tuple<Symbolic::Op, Extent, std::vector<size_t>, std::vector<uint64_t>, Index, Label, std::string>;
  std::deque<Symbolic> forms_;
  std::map<Key, const Symbolic*> known_;
};

Formula weighted_sum(const std::vector<std::pair<double, Formula>>& terms);
Formula product_of_powers(const std::vector<std::pair<Formula, double>>& factors);
Formula spread(Formula x, int64_t height, int64_t width);
/// `x` without its repeats.
Formula compact(Formula x);
inline bool is_zero(Formula x) { return compact(x)->is_number() && compact(x)->offset == 0; }

inline Formula operator+(Formula a, Formula b) { return weighted_sum({{1, a}, {1, b}}); }
inline Formula operator-(Formula a, Formula b) { return weighted_sum({{1, a}, {-1, b}}); }
inline Formula operator+(double a, Formula b) { return b->algebra->number(a) + b; }
inline Formula operator-(double a, Formula b) { return b->algebra->number(a) - b; }
inline Formula operator*(double a, Formula b) { return weighted_sum({{a, b}}); }
inline Formula operator-(Formula x) { return -1 * x; }
inline Formula operator*(Formula a, Formula b) { return product_of_powers({{a, 1}, {b, 1}}); }
inline Formula operator/(Formula a, Formula b) { return product_of_powers({{a, 1}, {b, -1}}); }
inline Formula raised_to(Formula x, double exponent) { return product_of_powers({{x, exponent}}); }

Formula named(Formula x, const Label& label, const std::string& variable);
/// `python` is as in `Symbolic`. By default it calls `torch.NAME`.
Formula function_of(const std::string& name, const Formulas& operands, std::string python = {});
/// It has rows if an operand has.
Formula whole_of(const std::string& name, const Formulas& operands, const std::string& python, int64_t height,
                 int64_t width, const Index& index = {});

Formula matmul(Formula x, Formula matrix);
/// An index of −1 gives 0.
Formula gathered(Formula x, const Index& index);
Formula scattered(Formula x, const Index& index, int64_t width);
inline Formula total(Formula x) { return scattered(x, Index(x->extent.width, 0), 1); }
Formula transposed(Formula x);
Formula folded(Formula x);

/// A number as Python reads it back exactly.
std::string python_number(double value);
std::string python_tuple(const Index& values);
std::string python_string(const std::string& text);

}  // namespace harmonium::detail
