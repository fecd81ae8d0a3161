#pragma once

#include "ir/calculus.hpp"
#include "ir/op.hpp"

namespace harmonium::detail {

/// A colour for each unit of an input. If no column of a value reads two units of one colour, all units of a
/// colour can be moved in one pass, and each column still shows the effect of one.
struct Colouring {
  Index colour_of;
  int64_t count = 0;

  /// Whether each unit has a colour of its own, which is its number.
  bool plain() const { return count == std::ssize(colour_of); }
};

/// Which units of an input each column of a value depends on.
class Reach {
 public:
  /// For each column, the number of a set of units.
  using Sets = std::vector<int32_t>;

  /// A unit has `states` columns. With `slopes`, only the paths that a derivative takes count. The columns
  /// from `columns` on are constants.
  Reach(const Expr& input, int64_t states, bool slopes, Frozen frozen = {}, int64_t columns = INT64_MAX);

  /// What any of the values, which have one width, reaches in each run of `columns` columns.
  Sets of(const std::vector<Expr>& values, int64_t columns = 1);

  static bool is_empty(int32_t set) { return set == 0; }
  /// In order. A set that is too large to keep counts as all units.
  Index units_in(int32_t set) const;
  bool share_a_unit(int32_t a, int32_t b) const;

  Colouring colouring(const Sets& sets) const;
  bool fits(const Colouring& colouring, const Sets& sets) const;
  /// [colours, sets]: the unit of each colour in each set, or the number of units where there is none.
  Tensor owners(const Colouring& colouring, const Sets& sets) const;

 private:
  using Units = std::vector<int32_t>;

  const Sets& sets_of(const Node* node);
  Sets find(const Node& node);
  /// The columns that are zero whatever the input is, as padding and its products are. Empty if there are
  /// none.
  const std::vector<bool>& zeros_of(const Node* node);
  std::vector<bool> find_zeros(const Node& node);
  int32_t united(Sets sets);
  int32_t interned(Units units);

  Expr input_;
  int64_t states_;
  bool slopes_;
  Frozen frozen_;
  int64_t columns_;
  std::vector<const Units*> members_;
  std::map<Units, int32_t> numbers_;
  std::map<Sets, int32_t> unions_;
  std::map<const Node*, Sets> known_;
  std::map<const Node*, std::vector<bool>> zeros_;
};

}  // namespace harmonium::detail
