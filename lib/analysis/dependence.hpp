#pragma once

#include <map>

#include "harmonium/core.hpp"

namespace harmonium::detail {

/// A kind of function of one unit x of a block: a multiple of x^power·log(x)^logs, perhaps times the
/// sign of x, or any other.
struct Term {
  int block = -1;  ///< −1 for the constant.
  double power = 0;
  int logs = 0;
  bool other = false;
  bool times_sign = false;

  auto operator<=>(const Term&) const = default;
  bool constant() const { return block < 0; }
};

/// For each entry of a tensor: which labelled inputs it depends on, and through which kinds of term. An entry
/// with no term is zero. Every fact is a tensor of integers that broadcasts to `shape`, is 0 where it does
/// not apply, and combines with others by the maximum.
struct Dependence {
  enum class Mark : uint8_t {
    highest,  // 1 + the highest label
    lowest,   // `label_limit` − the lowest label
    fault,    // 1 + the number of an operation that went wrong on the way
  };
  static constexpr int32_t label_limit = 1 << 30;

  c10::DimVector shape;
  std::map<Term, Tensor> terms;
  std::map<Mark, Tensor> marks;

  /// Depends on nothing, and may be anything but where `nonzero` is false.
  static Dependence constant(c10::IntArrayRef shape, const Tensor& nonzero = {});
  /// Entries that are `term` of the inputs with these labels.
  static Dependence labelled(const Tensor& labels, const Term& term);

  bool depends() const { return marks.contains(Mark::highest); }
  /// Whether it is a constant with no known zeros.
  bool plain() const;
  /// Where an entry depends on several labels.
  Tensor several() const;
  /// Where an entry may be other than zero.
  Tensor nonzero() const;

  /// Applies a view or a reduction to each fact, at full size.
  Dependence mapped(const std::function<Tensor(const Tensor&)>& change) const;
  /// Sums along the axes, which stay with a size of 1.
  Dependence summed(c10::IntArrayRef axes) const;
  /// Zero outside `mask`.
  Dependence masked(const Tensor& mask) const;
};

Dependence operator+(const Dependence& a, const Dependence& b);
Dependence operator*(const Dependence& a, const Dependence& b);

/// Any function of `x`. Where an entry is one term alone, `image` may name the terms that come of it.
Dependence bent(const Dependence& x, const std::function<std::vector<Term>(const Term&)>& image = {});

/// Entries picked by `sources`: 0 is zero, 1 is a constant, and the rest count through `parts`, flattened.
Dependence picked(const std::vector<Dependence>& parts, const Tensor& sources);
/// The sums of the entries of `x` that have the same flat position in `targets`.
Dependence gathered_into(const Dependence& x, const Tensor& targets, c10::IntArrayRef shape);

}  // namespace harmonium::detail
