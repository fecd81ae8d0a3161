#pragma once

#include "derive/energy.hpp"
#include "derive/natural.hpp"
#include "structure/evaluate.hpp"
#include "structure/plan.hpp"

namespace harmonium::detail {

/// Everything that is learned about an energy once, and holds for as long as its record stays the same.
struct Analysis {
  /// Refuses an energy from which p(h|v) cannot be derived.
  explicit Analysis(Model& model);

  /// Whether this still describes the model, given a new record at `v` and `h`.
  bool describes(const Model& model, const Record& record) const;
  /// Whether the energy runs the same operations on this many rows as on the few that were recorded.
  bool holds_for(Model& model, int64_t rows);

  // A few fixed rows, on which the energy is recorded at each call.
  Tensor v;
  std::vector<Tensor> h;

  bool random = false;
  std::string rough_operation;
  int64_t numbers_per_row = 1;

  std::vector<Fit> hidden;
  std::vector<Fit> visible;  ///< Empty where p(v|h) does not factorise.
  std::string visible_obstacle;

  std::unique_ptr<const Plan> plan;
  std::string obstacle;  ///< Why there is no plan.

 private:
  void probe(Model& model);
  void shorten_rows(Model& model, const Record& record);
  std::unique_ptr<const Plan> make_plan(const Model& model, const Record& record) const;

  std::vector<uint64_t> fingerprint_;
  std::vector<uint64_t> outline_;
  std::vector<int64_t> buffer_versions_;
  std::map<int64_t, bool> checked_rows_;
};

Constants constants_of(const Record& record);

}  // namespace harmonium::detail
