#pragma once

#include <set>

#include "analysis/dependence.hpp"
#include "capture/provenance.hpp"
#include "harmonium/units.hpp"

// Follows the rows, or the units of a layer, entry by entry through a record. A parameter counts as any
// number, so nothing that is found depends on its value. Only a zero in `trusted` sources cuts a path.
namespace harmonium::detail {

struct RowTrace {
  std::string mixing;    ///< The operation by which one row reaches another's energy; empty if none does.
  bool complete = true;  ///< False if some operation could not be followed.
  bool reorders =
      false;  ///< Whether an operation selects along the rows' axis, and so may act differently on more rows.
  bool used_fixed_index = false;
};
RowTrace trace_rows(const Provenance& provenance, unsigned trusted);

struct UnitTrace {
  /// A product or a nonlinear operation that sees two units.
  struct Coupling {
    std::string operation;
    size_t first_block;
    size_t second_block;
  };
  std::optional<Coupling> coupling;
  /// The functions of single units that the result is a sum of, and the operation that each first came from.
  std::map<Term, std::string> terms;
  /// Some pairs of labels that were seen together; if there is a coupling, at least one.
  std::set<std::pair<int64_t, int64_t>> joined{};
  /// For each block, the highest degree of a product that starts with its units; −1 if another function sees
  /// them.
  std::vector<int> degrees{};
};

enum class Side : uint8_t { visible, hidden };
/// With `reals_as_one`, all real units count as a single unit.
UnitTrace trace_units(const Provenance& provenance, unsigned trusted, const Layer& layer, Side side,
                      bool reals_as_one = false);

/// The same for the hidden layer with a label for each column. Units that share one count as a single unit,
/// and those labelled −1 as constants. `with_visible` makes all of v one more unit.
UnitTrace trace_hidden(const Provenance& provenance, unsigned trusted, const Layer& layer,
                       const std::vector<int64_t>& labels, bool with_visible = false);

/// Whether the result depends on this column of the first input.
bool reads_column(const Provenance& provenance, unsigned trusted, int64_t column);

}  // namespace harmonium::detail
