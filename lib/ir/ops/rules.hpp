#pragma once

#include "capture/record.hpp"
#include "ir/interval.hpp"
#include "ir/ops/traits.hpp"
#include "ir/placement.hpp"
#include "kernels/region.hpp"

// What is known of each of LibTorch's primitives without looking at any data, and what it becomes on the fast
// path. Each file beside this one holds all the rules of one family of operations.
namespace harmonium::detail {

class Lowering;
class ParameterExpressions;
struct Call;

/// A function's first and second derivative, from its operand x and its value y. Autograd finds them if they
/// are empty.
struct Slopes {
  std::optional<Expr> first{};
  std::optional<Expr> second{};
};
using SlopeRule = Slopes (*)(Program& program, const Call& call, const Expr& x, const Expr& y);

/// How an operation's entries follow from its operands' entries.
enum class Form : uint8_t {
  fresh,        // from nothing: zeros, arange, random draws
  view,         // the same storage
  copy,         // one operand, perhaps broadcast
  move,         // each entry is one of the operands' entries, or a fixed number
  accumulate,   // adds entries at indices
  arithmetic,   // see `Arithmetic`
  choice,       // by a mask
  function,     // any other elementwise function
  sum,          // linear along some axes
  mix,          // nonlinear along some axes
  product,      // of matrices or vectors
  convolution,  //
  unknown,
};

enum class Slope : uint8_t {
  smooth,     // continuous in the operands, wherever `Rule::safe` holds
  kinked,     //
  flat,       // zero between jumps
  unsettled,  // only the data can show
};

/// How fast a function of x can grow.
enum class Tail : uint8_t { unknown, logarithmic, linear, exponential };

/// Sums, products and powers of an operation's arguments. The program and every analysis read the same one.
struct Arithmetic {
  enum class Kind : uint8_t { argument, number, sum, product, power };

  /// Its value in an algebra that has a function for each kind.
  template <typename Algebra>
  typename Algebra::Value in(Algebra& algebra) const {
    if (kind == Kind::argument) return algebra.argument(static_cast<size_t>(value));
    if (kind == Kind::number) return algebra.number(value);
    const auto first = operands.front().in(algebra);
    if (kind == Kind::power) return algebra.power(first, value);
    const auto second = operands.back().in(algebra);
    return kind == Kind::sum ? algebra.add(first, second) : algebra.multiply(first, second);
  }

  Kind kind;
  double value;  ///< The argument's position, the number, or the exponent.
  std::vector<Arithmetic> operands{};
};

struct Rule {
  using Ranges = std::vector<Interval>;  // of the operation's tensors and numbers, in order

  Form form = Form::unknown;
  Slope slope = Slope::smooth;
  std::function<Interval(const Record::Operation&, const Ranges&)> range{};
  /// Whether the operands stay where the operation is smooth; always, if empty.
  std::function<bool(const Record::Operation&, const Ranges&)> safe{};
  Tail tail = Tail::unknown;
  /// The number of last axes that it works along, if no argument "dim" names them.
  int last_axes = 0;
  /// The operation's results as nodes. Without this, or if it returns none, the operation runs as it is, and
  /// autograd finds its derivatives.
  std::function<std::vector<Placed>(Lowering&)> lower{};

  /// Arithmetic and choices are formulas in their first few arguments, and in the number `setting_in` them.
  size_t arguments = 0;
  std::function<Expr(Program& program, const std::vector<Expr>& x, double c)> combine{};
  Arithmetic (*arithmetic)(double c) = nullptr;
  /// An elementwise function may have formulas for its slopes, and an instruction in a fused region.
  SlopeRule slopes = nullptr;
  std::optional<kernels::Opcode> opcode{};
  /// The operation on matrices of parameters, unless it is elementwise or a view. It may give nothing.
  std::optional<Expr> (*on_matrices)(ParameterExpressions& parameters,
                                     const Record::Operation& operation) = nullptr;
};

const Rule& rule_for(const Record& record, const Record::Operation& operation);
/// Null for an operation that is not listed.
const Rule* rule_named(const std::string& name);

/// The operation's "alpha", "value" or "exponent", or else 1.
double setting_in(const Record::Operation& operation);

/// The axes of the first operand along which a sum or a mix works, in increasing order.
std::vector<int64_t> axes_of(const Record& record, const Record::Operation& operation);

}  // namespace harmonium::detail
