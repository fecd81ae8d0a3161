#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "harmonium/objective.hpp"

namespace harmonium {

/// What `check` covers.
struct CheckOptions {
  /// Names of the objectives whose gradients are checked; empty for all that suit the model.
  std::vector<std::string> objectives{};
  uint64_t seed = 0;  ///< Of the parameters and rows that it tries.
};

/// True if no check failed. In Catch2, `CHECK(harmonium::check(model))` prints the table on failure.
struct CheckReport {
  /// The outcome of one check.
  struct Row {
    std::string check;       ///< Such as "gradient of pl".
    std::string parameters;  ///< "random", "zero" or "saturated"
    std::string status;      ///< "ok", "FAILED" or "skipped"
    double error = 0;        ///< Relative.
    double tolerance = 0;    ///< The largest error that passes.
    std::string detail;      ///< The worst entry, or the reason.
  };
  std::vector<Row> rows;  ///< One for each check at each kind of parameters.

  /// Whether nothing failed.
  explicit operator bool() const;
};

/// Prints the report as a table.
std::ostream& operator<<(std::ostream& stream, const CheckReport& report);

/// Tests, in float64 at random, zero and saturated parameters: objectives' gradients against finite
/// differences, conditionals and the free energy against enumeration or quadrature, the theorem against
/// Hyvärinen's direct form, and the fast path against the general one, also with the code that only large
/// sizes would run. Leaves the model as it was. Use a small model: the work grows with the square of its
/// size.
CheckReport check(Model& model, const CheckOptions& options = {});

/// The gradient of one objective alone. It is left in float64.
CheckReport check(Model& model, Objective& objective, uint64_t seed = 0);

/// What `train` does before its first step, for a loop of your own; it is quick at any size. On a few of the
/// batch's rows, in float64, it holds the objective's gradient against finite differences and the fast path
/// against the general one, both also with the code that a large batch runs. It also looks for unregistered
/// tensors and for a density that cannot be normalised. Throws an Error that names the fault. Starts the
/// objective on the batch, and otherwise changes nothing.
void self_check(Model& model, Objective& objective, const Batch& batch);

}  // namespace harmonium
