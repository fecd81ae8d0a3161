#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <typeindex>

#include <utility>
#include "ir/selection.hpp"

// A small algebra over matrices, in which an energy's structure is plain to see. A value that depends on an
// input is [rows, width], for any number of rows, and a constant is [1, width]. Either can have a height too.
// A constant is then a matrix, [height, width]. The other is a batched tangent, [rows, height, width], which
// holds a derivative in each of several directions.
namespace harmonium::detail {

/// Thrown where an expression leaves the structure that a fast path needs. The message names the operation.
struct Obstacle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Op;

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<const Node*> operands;
  int64_t width;
  int64_t height;

  size_t id = 0;         ///< Operands have lower ids than their users.
  uint64_t inputs = 0;   ///< A bit for each input that the value depends on.
  uint64_t slopes = 0;   ///< Those of them by which its derivative may be other than zero.
  std::string origin{};  ///< The LibTorch operation that it came from.

  template <typename K>
  const K* as() const {
    return dynamic_cast<const K*>(op.get());
  }
  bool has_rows() const { return inputs != 0; }
  bool is_input() const { return inputs != 0 && operands.empty(); }
  bool is_batched() const { return inputs != 0 && height > 1; }
};

/// scale × node, or the number `scale` in every column. Signs and factors ride along until a result is
/// needed.
struct Expr {
  double scale = 0;
  const Node* node = nullptr;
  int64_t width = 1;

  Expr() = default;
  Expr(double factor, const Node* value, int64_t columns)
      : scale(factor), node(factor == 0 ? nullptr : value), width(columns) {}
  Expr(const Node* value) : Expr(1, value, value->width) {}

  bool is_zero() const { return scale == 0; }
  bool depends_on(uint64_t inputs) const { return node != nullptr && (node->inputs & inputs) != 0; }
  bool is_constant() const { return !depends_on(~uint64_t{0}); }
  int64_t height() const { return node == nullptr ? 1 : node->height; }
  Expr unscaled() const { return {1, node, width}; }
  bool operator==(const Expr&) const = default;
};

inline Expr number(double value, int64_t width) { return {value, nullptr, width}; }
inline Expr operator*(double factor, const Expr& x) { return {factor * x.scale, x.node, x.width}; }

/// Among a node's `inputs`: it has rows that come from no input of `Program::input`.
constexpr uint64_t other_rows = uint64_t{1} << 63U;

/// Orders nodes so that users come before their operands.
struct UsersFirst {
  bool operator()(const Node* a, const Node* b) const { return a->id > b->id; }
};
using Nodes = std::set<const Node*, UsersFirst>;

/// Owns the nodes, simplifies as it builds, and never builds the same node twice. Each operation is defined
/// beside its kind of node, in `ir/ops`.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// A new input to differentiate by. `low` is as in `Op::low_state`.
  Expr input(int64_t width, std::optional<double> low = {});
  /// A new value that a caller supplies, such as a momentum or an upstream gradient.
  Expr argument(bool rows, int64_t height, int64_t width);
  /// The recorded value with this number. A complex entry takes two columns.
  Expr constant(size_t slot, int64_t height, int64_t width);
  /// The matrix with a 1 at each (index[j], j).
  Expr indicator(const Index& index, int64_t height);
  Expr identity(int64_t width) { return indicator(index_range(0, width), width); }

  Expr add(const Expr& a, const Expr& b);
  Expr multiply(const Expr& a, const Expr& b);
  Expr power(const Expr& x, double exponent);
  /// Each run of `matrix.height()` columns of `x`, times the constant `matrix`.
  Expr project(const Expr& x, const Expr& matrix);
  /// out[j] = x[index[j]], or 0 where that is −1.
  Expr gather(const Expr& x, const Index& index);
  /// out[index[j]] += x[j], except where that is −1.
  Expr scatter(const Expr& x, const Index& index, int64_t width);
  Expr sum(const Expr& x) { return scatter(x, Index(x.width, 0), 1); }
  /// Exchanges the height and the width.
  Expr transpose(const Expr& x);
  Expr diagonal(const Expr& matrix);
  /// The sum along the height.
  Expr fold(const Expr& x);
  /// The same value, through which no derivative passes.
  Expr detach(const Expr& x);
  /// The sum over all rows, which has the shape of a constant.
  Expr sum_rows(const Expr& x);
  /// x′·y over all rows, heights and runs of `height` columns of `x`: the gradient of `project`'s matrix.
  Expr outer(const Expr& x, const Expr& y, int64_t height);
  /// `x`, repeated along the rows and the height where it lacks them.
  Expr repeat(const Expr& x, bool rows, int64_t height = 1);

  /// Rebuilds `x` from the top, with the nodes that `replacement` answers for replaced.
  Expr rewrite(const Expr& x, const std::function<std::optional<Expr>(const Node*)>& replacement);
  Expr substitute(const Expr& x, const Node* old_value, const Expr& new_value);

  /// A node as it is described. Its height is the greatest among its operands, unless it is given.
  const Node* make(std::shared_ptr<const Op> op, std::vector<const Node*> operands, int64_t width,
                   int64_t height = 0);
  const Node* materialise(const Expr& x);
  /// Equal selections are one object.
  std::shared_ptr<const Selection> selection(const Index& index, int64_t width);

  /// Whether its form depends on which entries of a buffer are zero.
  bool rests_on_contents = false;

  /// The recorded values that it reads.
  const std::set<size_t>& constant_slots() const { return constant_slots_; }
  size_t size() const { return nodes_.size(); }
  /// Names the operation that the next nodes come from, and returns the name that held until now.
  std::string set_origin(std::string name) { return std::exchange(origin_, std::move(name)); }

 private:
  static std::shared_ptr<const Op> scaling(double factor);

  using Key = std::tuple<std::type_index, std::vector<uint64_t>, std::vector<size_t>, int64_t, int64_t>;
  std::deque<Node> nodes_;
  std::map<Key, const Node*> known_;
  std::map<std::pair<int64_t, Index>, std::shared_ptr<const Selection>> selections_;
  std::set<size_t> constant_slots_;
  int64_t input_count_ = 0;
  std::string origin_;
};

/// The node as an expression, which is a plain number if the node is one.
Expr expr_of(const Node* node);
bool is_identity(const Node& node);

/// The roots, and the operands of every node found for which `enters` holds.
Nodes nodes_under(const std::vector<Expr>& roots, const std::function<bool(const Node*)>& enters = {});

}  // namespace harmonium::detail
