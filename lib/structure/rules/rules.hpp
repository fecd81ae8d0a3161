#pragma once

#include "structure/interval.hpp"
#include "structure/program/placement.hpp"
#include "structure/record.hpp"

// What is known of each of LibTorch's primitives without looking at any data, and what it becomes on the fast
// path. Each file beside this one holds all the rules of one family of operations.
namespace harmonium::detail {

class Lowering;

/// How an operation's entries follow from its operands' entries.
enum class Form : uint8_t {
  fresh,        // from nothing: zeros, arange, random draws
  view,         // the same storage
  copy,         // one operand, perhaps broadcast
  move,         // each entry is one of the operands' entries, or a fixed number
  accumulate,   // adds entries at indices
  arithmetic,   // see Interpreter::arithmetic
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
};

const Rule& rule_for(const Record& record, const Record::Operation& operation);

/// The axes of the first operand along which a sum or a mix works, in increasing order.
std::vector<int64_t> axes_of(const Record& record, const Record::Operation& operation);

}  // namespace harmonium::detail
