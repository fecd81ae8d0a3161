#pragma once

#include <bit>

#include "ir/formula/formula.hpp"
#include "ir/program.hpp"
#include "kernels/region.hpp"

// What the program needs to know of each kind of node. The kinds themselves are in `ir/ops`.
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

/// How a node runs in a tape.
enum class OpRole : uint8_t {
  leaf,       // It is given.
  alias,      // It is its operand, and differs only in print.
  pointwise,  // An instruction of a fused region,
  sum,        // or a sum at the end of one, along the axes that the node lacks.
  transpose,  // These three are views of their operand,
  slice,      //
  repeat,     // the last along the axes that the operand lacks.
  product,    // x·M
  outer,      // x′·y, summed over all rows
  pull_back,  // See `pulled_operand`.
  call,       // Only `evaluate` can compute it.
};

class Op {
 public:
  virtual ~Op() = default;

  /// What tells it from others of its class.
  virtual std::vector<uint64_t> settings() const { return {}; }
  virtual Tensor evaluate(const Node& node, Evaluator& evaluator) const = 0;
  /// The same in a fused region, if it can be in one. The scheduler fills in the registers.
  virtual std::optional<kernels::Instruction> instruction() const { return std::nullopt; }
  virtual OpRole role(const Node& /*node*/) const { return instruction() ? OpRole::pointwise : OpRole::call; }
  /// The node's `inputs`, from those of its operands.
  virtual uint64_t inputs(uint64_t of_operands) const { return of_operands; }
  /// If the value is likely to hold only this and 1, as discrete units do. Its products are then cheaper.
  virtual std::optional<double> low_state() const { return std::nullopt; }
  /// The values whose formulas `formula` is given.
  virtual std::vector<Expr> shown(const Node& node) const {
    return {node.operands.begin(), node.operands.end()};
  }
  /// The same value for printing and for export, from those of the operands. Leaves, and nodes that only a
  /// gradient by the parameters has, are never asked.
  virtual Formula formula(const Node& node, Algebra& algebra, const Formulas& operands) const;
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
  /// The same for any operand, a constant too, before any sum over the axes that the operand lacks. If it is
  /// empty, the node runs under autograd, which finds it.
  virtual std::optional<Expr> vjp(Program& /*program*/, const Node& /*node*/, size_t /*k*/,
                                  const Expr& /*adjoint*/) const {
    return std::nullopt;
  }
  /// What a tangent of operand k adds to the node's.
  virtual Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const;
  /// t′Ht, of width 1, where H is the Hessian of adjoint·node by the operands and t holds their tangents.
  /// Only a kind that is neither pointwise nor linear is asked.
  virtual Expr hessian_form(Program& program, const Node& node, const Expr& adjoint,
                            const std::vector<Expr>& tangents) const;
};

/// Column j of the result reads only column j of each operand.
class Pointwise : public Op {
 public:
  /// ∂node/∂(operand k).
  virtual Expr partial(Program& program, const Node& node, size_t k) const = 0;
  virtual Expr second_partial(Program& program, const Node& node, size_t k, size_t l) const;

  Expr pull_back(Program& program, const Node& node, size_t k, const Expr& adjoint) const final;
  Expr push_forward(Program& program, const Node& node, size_t k, const Expr& tangent) const final;
  std::optional<Expr> vjp(Program& program, const Node& node, size_t k, const Expr& adjoint) const override {
    return pull_back(program, node, k, adjoint);
  }
};

/// A linear map L of the first operand. Any other operand is a constant.
class Linear : public Op {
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
  /// The column that each of the operand's is added to; null unless that is all it does.
  virtual const Index* targets() const { return nullptr; }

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
