#pragma once

#include "capture/record.hpp"
#include "ir/program.hpp"

namespace harmonium::detail {

/// The entries of a constant, in order, as another matrix.
Expr reshaped(Program& program, const Expr& x, int64_t height, int64_t width);

/// Turns recorded values that depend on the parameters alone, such as exp(log_sigma), into nodes.
///
/// A value is taken without its repeats, with its entries in order, as a matrix of the shape that is asked
/// for. One that has no rule, hides its gradient or is large stays a leaf of the program. The record of each
/// call has computed it anyway, and autograd carries its gradient on.
class ParameterExpressions {
 public:
  ParameterExpressions(Program& target, const Record& source);

  Expr constant(size_t id, int64_t height, int64_t width);
  /// A matrix in its own shape, or any other tensor of at most one axis as one row.
  std::optional<Expr> matrix(size_t id);
  /// The value in terms of its operands, even if it is to stay a leaf. Empty if it has no rule.
  std::optional<Expr> definition(size_t id, int64_t height, int64_t width);

  /// Null for a value from outside.
  const Record::Operation* maker(size_t id) const { return makers_[id]; }
  Index compact_shape(size_t id) const;

  Program& program;
  const Record& record;

 private:
  bool stays_leaf(size_t id) const;
  std::optional<Expr> rearranged(size_t id, int64_t height, int64_t width);
  std::optional<Expr> entrywise(size_t id, int64_t height, int64_t width);

  std::vector<const Record::Operation*> makers_;
  std::map<std::pair<size_t, int64_t>, Expr> known_;
};

}  // namespace harmonium::detail
