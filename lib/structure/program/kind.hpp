#pragma once

#include <bit>

#include "structure/formula/formula.hpp"
#include "structure/program/program.hpp"

// What the program needs to know of each kind of node. The kinds themselves are in `structure/rules`.
namespace harmonium::detail {

class Evaluator;

/// The work in one node. All but `calls` is for one row and one direction.
struct Effort {
  double numbers = 0;
  double calls = 1;
  double products = 0;         ///< Multiplications and additions in a matrix product or a convolution.
  const char* name = nullptr;  ///< What to call it, if it is worth a mention.
};

/// Which columns each column of a result reads. Columns that read the same ones share a group.
struct Links {
  Index group_of;
  std::vector<Index> groups;
};

/// The links of a reduction over the columns that have the same entry in `targets`.
Links links_of_groups(const Selection& targets);

/// The degree of what is not a polynomial.
constexpr int no_degree = 1 << 10;

class Kind {
 public:
  virtual ~Kind() = default;

  /// What tells it from others of its class.
  virtual std::vector<uint64_t> settings() const { return {}; }
  virtual Tensor evaluate(const Node& node, Evaluator& evaluator) const = 0;
  virtual Tensor evaluate_scaled(const Node& node, Evaluator& evaluator, double scale) const;
  /// The same value for printing and for export, from those of the operands.
  virtual Formula formula(const Node& node, Algebra& algebra, const Formulas& operands) const = 0;
  virtual Effort effort(const Node& node) const;
  /// The same operation on other operands.
  virtual Expr rebuild(Program& program, const Node& node, const std::vector<Expr>& operands) const;

  /// As a polynomial, given the degrees of the operands.
  virtual int degree(const std::vector<int>& /*operands*/) const { return no_degree; }
  /// Whether its derivative counts as zero.
  virtual bool flat() const { return false; }
  /// Empty if every column may read every column of every operand.
  virtual std::optional<Links> links(const Node& /*node*/) const { return std::nullopt; }

  /// What the node's adjoint adds to that of operand k.
  virtual Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const;
  /// What a tangent of operand k adds to the node's.
  virtual Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const;
  /// t′Ht, of width 1, where H is the Hessian of adjoint·node by the operands and t holds their tangents.
  /// Only a kind that is neither pointwise nor linear is asked.
  virtual Expr bend(Program& program, const Node& node, const Expr& adjoint,
                    const std::vector<Expr>& tangents) const;
};

/// Column j of the result reads only column j of each operand.
class Pointwise : public Kind {
 public:
  /// ∂node/∂(operand k).
  virtual Expr partial(Program& program, const Node& node, size_t k) const = 0;
  virtual Expr second_partial(Program& program, const Node& node, size_t k, size_t l) const;

  Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const final;
  Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const final;
};

/// A linear map L of the first operand. Any other operand is a constant.
class Linear : public Kind {
 public:
  virtual Expr apply(Program& program, const Node& node, const Expr& x) const = 0;
  virtual Expr apply_transposed(Program& program, const Node& node, const Expr& y) const = 0;
  /// The map whose entries are those of L times those of `other`'s map, applied to `x`; empty if it has no
  /// such form.
  virtual std::optional<Expr> apply_squared(Program& program, const Node& node, const Node& other,
                                            const Expr& x) const;
  /// L as [operand width, width], if that is at hand.
  virtual std::optional<Expr> matrix(Program& program, const Node& node) const;
  /// The column that each column copies, or −1 for a zero; null unless that is all it does.
  virtual const Index* picks() const { return nullptr; }

  Expr rebuild(Program& program, const Node& node, const std::vector<Expr>& operands) const final;
  int degree(const std::vector<int>& operands) const final { return operands.front(); }
  Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const final;
  Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const final;
};

/// The number of the recorded value that the node is; nothing if it is none.
std::optional<size_t> slot_of(const Node& node);

/// The picks of a node that only copies columns, or else null.
const Index* picks_of(const Node& node);

inline uint64_t setting_of(double number) { return std::bit_cast<uint64_t>(number); }
inline uint64_t setting_of(const void* object) { return std::bit_cast<uintptr_t>(object); }

}  // namespace harmonium::detail
