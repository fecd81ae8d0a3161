#pragma once

#include "ir/ops/functions.hpp"
#include "ir/ops/opaque.hpp"

namespace harmonium::detail {

/// A value together with its program, so that a formula can be written with operators.
struct Var {
  Program* program = nullptr;
  Expr expr;

  operator const Expr&() const { return expr; }
  Var with(const Expr& other) const { return {program, other}; }
  /// The number, in as many columns.
  Var filled(double value) const { return with(number(value, expr.width)); }
  Var call(const char* function) const { return with(called(*program, function, expr)); }
  Var softplus() const { return with(softplus_of(*program, expr)); }
  Var power(double exponent) const { return with(program->power(expr, exponent)); }
  Var sum() const { return with(program->sum(expr)); }
  Var gather(const Index& index) const { return with(program->gather(expr, index)); }
  Var shown_as(const Var& appearance) const { return with(detail::shown_as(*program, expr, appearance)); }
  Var labelled(const Label& label, const std::string& variable) const {
    return with(detail::labelled(*program, expr, label, variable));
  }
};

inline Var operator+(const Var& a, const Var& b) { return a.with(a.program->add(a, b)); }
inline Var operator*(const Var& a, const Var& b) { return a.with(a.program->multiply(a, b)); }
inline Var operator*(double a, const Var& b) { return b.with(a * b.expr); }
inline Var operator-(const Var& x) { return -1 * x; }
inline Var operator-(const Var& a, const Var& b) { return a + -b; }
inline Var operator/(const Var& a, const Var& b) { return a * b.power(-1); }
inline Var operator+(double a, const Var& b) { return b.filled(a) + b; }
inline Var operator-(double a, const Var& b) { return b.filled(a) - b; }

}  // namespace harmonium::detail
