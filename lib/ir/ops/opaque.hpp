#pragma once

#include "ir/formula/formula.hpp"
#include "ir/program.hpp"

// Nodes that are described where they are used.
namespace harmonium::detail {

/// A function that LibTorch computes and autograd differentiates. It is never differentiated by the units.
struct Opaque {
  std::string name;
  std::function<Tensor(const std::vector<Tensor>& operands)> value;
  /// As in `Symbolic`. Without this or `formula`, it cannot be printed.
  std::string python{};
  bool entrywise = false;
  bool flat = false;
  std::function<Formula(const Formulas& operands)> formula{};
  /// In the place of `value`, for a draw in a sampler's sweep. `low` is as in `Op::low_state`.
  std::function<Tensor(const std::vector<Tensor>& operands, Generator& generator)> draw{};
  std::optional<double> low{};
  double products = 0;  ///< As in `Effort`.
};

Expr opaque(Program& program, Opaque function, const std::vector<Expr>& operands, int64_t width,
            int64_t height = 1);

/// `x`, which is printed under a label. `variable` is its name in Python.
Expr labelled(Program& program, const Expr& x, const Label& label, const std::string& variable);

/// `x`, which is printed as `appearance`. That must be the same value, but may round badly.
Expr shown_as(Program& program, const Expr& x, const Expr& appearance);

}  // namespace harmonium::detail
