#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

// A small algebra over matrices, in which an energy's structure is plain to see. A value that depends on an
// input is [rows, width], for any number of rows. A constant is [1, width], or [height, width] if it is the
// matrix of a projection.
namespace harmonium::detail {

/// Thrown where an expression leaves the structure that a fast path needs. The message names the operation.
struct Obstacle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Index = std::vector<int64_t>;

Index index_range(int64_t start, int64_t count, int64_t step = 1);
bool is_range(const Index& index);

/// An elementwise LibTorch operation that we know nothing else about.
struct Call {
  c10::OperatorHandle handle;
  std::vector<c10::IValue> arguments;
  std::vector<size_t> tensor_positions;

  /// The operation's derivative by each of the listed operands in turn, from autograd.
  Tensor operator()(const std::vector<Tensor>& operands, const Index& derivative) const;
};

enum class Kind : uint8_t {
  input,        // slot
  constant,     // the recorded value in slot
  filled,       // number
  indicator,    // M[i, index[i]] = 1
  scale,        // number·a
  shift,        // a + number
  add,          // a + number·b
  multiply,     // a·b
  power,        // a^number
  elementwise,  // call, differentiated by the operands in index
  project,      // a @ b
  gather,       // out[j] = a[index[j]]
  scatter,      // out[index[j]] += a[j]
  transpose,
  diagonal,
  chain_gram,  // see Program::chain_gram; slot operands belong to the first chain
};

struct Node {
  Kind kind;
  int64_t width;
  std::vector<const Node*> operands{};
  double number = 0;
  int64_t slot = 0;
  Index index{};
  std::shared_ptr<const Call> call{};
  int64_t height = 1;

  size_t id = 0;         ///< Operands have lower ids than their users.
  uint64_t inputs = 0;   ///< A bit for each input that the value depends on.
  std::string origin{};  ///< The LibTorch operation that it came from.

  bool pointwise() const { return kind >= Kind::scale && kind <= Kind::elementwise; }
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
};

inline Expr number(double value, int64_t width) { return {value, nullptr, width}; }
inline Expr operator*(double factor, const Expr& x) { return {factor * x.scale, x.node, x.width}; }

/// Owns the nodes, simplifies as it builds, and never builds the same node twice.
class Program {
 public:
  Program() = default;
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// A new input; they are numbered from 0.
  Expr input(int64_t width);
  Expr constant(size_t slot, int64_t height, int64_t width);
  Expr indicator(const Index& index, int64_t width);

  Expr add(const Expr& a, const Expr& b);
  Expr multiply(const Expr& a, const Expr& b);
  Expr power(const Expr& x, double exponent);
  Expr elementwise(const std::shared_ptr<const Call>& call, const std::vector<Expr>& operands,
                   const Index& derivative);
  Expr project(const Expr& x, const Expr& matrix);
  Expr gather(const Expr& x, const Index& index);
  Expr scatter(const Expr& x, const Index& index, int64_t width);
  Expr sum(const Expr& x) { return scatter(x, Index(x.width, 0), 1); }
  Expr transpose(const Expr& matrix);
  Expr diagonal(const Expr& matrix);
  /// Σᵢ AᵢⱼBᵢⱼ in each row, where a chain {x₁, M₁, x₂, M₂, ...} stands for diag(x₁) M₁ diag(x₂) M₂ ...
  Expr chain_gram(const std::vector<Expr>& a, const std::vector<Expr>& b);

  /// Rebuilds `x` from the top, with the nodes that `replacement` answers for replaced.
  Expr rewrite(const Expr& x, const std::function<std::optional<Expr>(const Node*)>& replacement);
  Expr substitute(const Expr& x, const Node* old_value, const Expr& new_value);

  /// The recorded values that it reads.
  std::vector<size_t> constant_slots() const;
  /// Names the operation that the next nodes come from.
  void set_origin(std::string name) { origin_ = std::move(name); }

 private:
  const Node* intern(Node node);
  const Node* materialise(const Expr& x);
  Expr rebuild(const Node& node, const std::vector<Expr>& operands);

  using Key = std::tuple<Kind, int64_t, int64_t, std::vector<size_t>, uint64_t, int64_t, Index, const Call*>;
  std::deque<Node> nodes_;
  std::map<Key, const Node*> known_;
  int64_t input_count_ = 0;
  std::string origin_;
};

/// Orders nodes so that users come before their operands.
struct UsersFirst {
  bool operator()(const Node* a, const Node* b) const { return a->id > b->id; }
};

}  // namespace harmonium::detail
