#pragma once

#include "derive/costs.hpp"
#include "derive/energy_structure.hpp"
#include "derive/plan.hpp"
#include "derive/posterior/joint_terms.hpp"
#include "derive/tested_ground.hpp"
#include "ir/evaluate.hpp"
#include "util/thresholds.hpp"

namespace harmonium::detail {

class View;

/// Everything that is learned about an energy once, and holds for as long as its record stays the same.
struct Analysis {
  /// Refuses an energy from which p(h|v) cannot be derived.
  explicit Analysis(Model& model);

  /// Whether this still describes the model, given a new record at `v` and `h`.
  bool describes(const Record& record) const;
  /// Marks in `varying` the numbers that such a record holds with other values.
  void note_changed_numbers(const Record& record, std::vector<bool>& varying) const;
  /// Whether the energy runs the same operations on this many rows as on the few that were recorded. Refuses
  /// if what was read from those does not hold for this many.
  bool holds_for(const Energy& of_model, int64_t rows);
  /// `columns` limits the theorem's sums to these visible units.
  std::unique_ptr<const Plan> make_plan(const Model& model, const Record& record,
                                        const Index& columns = {}) const;

  const Costs& costs(Quantity quantity) const;

  /// Whether the hidden units are coupled, and summed out exactly. These three take their terms.
  bool eliminates() const { return order || tree; }
  Tensor energy_from(const JointTerms& terms, const std::vector<Tensor>& blocks) const;
  Tensor free_energy_from(const JointTerms& terms) const;
  Conditionals conditionals_from(const JointTerms& terms) const;

  Layer visible_layer;
  Layer hidden_layer;
  uint64_t thresholds = forced_planning_thresholds();

  // A few fixed rows, on which the energy is recorded at each call.
  Tensor v;
  std::vector<Tensor> h;
  /// A number of rows that no other axis has.
  int64_t distinct_rows;

  EnergyStructure structure;
  bool random = false;
  /// Whether a row has the same energy at any place in a batch of any size.
  bool rows_alike = false;
  int64_t numbers_per_row = 1;
  /// float64, unless the energy works only in the model's own type.
  torch::ScalarType probe_type = torch::kDouble;

  std::vector<Fit> hidden;
  // These three are as in `LayerReading`, and null unless the hidden units are coupled.
  std::shared_ptr<const Elimination> order;
  std::shared_ptr<const HiddenTree> tree;
  std::shared_ptr<const Layering> layers;
  mutable std::map<int64_t, std::shared_ptr<View>> views;  ///< Those that have been used.
  std::vector<Fit> visible;                                ///< Empty where p(v|h) does not factorise.
  std::string visible_obstacle;
  /// Of a model with context, once it has been asked: whether the modelled units factorise given that and h.
  std::optional<bool> factorises_given_context;
  /// The result of `has_mixture_form`, once that has been asked.
  mutable std::optional<bool> is_mixture;
  /// The columns that the score is by: those that are modelled and continuous.
  Index scored;

  /// The offsets of the blocks whose metric is squared, since the energy is singular at their edge.
  std::set<int64_t> squared_metrics;

  /// Why score matching is refused, once that has been asked, by what the record shows to be rough.
  std::map<std::string, std::string> rough_verdicts;
  /// The result of `always_attracting_pole`, once that has been asked.
  std::optional<std::string> always_attracting;

  mutable std::map<int, TestedGround> tested;  ///< By each of the `BatchChecks`.

  std::unique_ptr<const Plan> plan;
  std::string obstacle;  ///< Why there is no plan.

 private:
  void probe(Model& model);
  void test_program(const Energy& energy, const class Probe& tests);
  void shorten_rows(Model& model, const Record& record);
  void test_order(Model& model) const;
  void keep_contents(const Record& record);

  std::vector<uint64_t> fingerprint_;
  std::vector<uint64_t> outline_;
  std::vector<double> numbers_;
  size_t operations_ = 0;
  std::map<size_t, Tensor> contents_;  // Copies of the fixed values that the reading rests on.
  std::map<int64_t, bool> checked_rows_;
  std::map<Quantity, Cost> general_costs_;
  mutable std::map<Quantity, Costs> costs_;
};

Constants constants_of(const Record& record, std::shared_ptr<const Program> program);

}  // namespace harmonium::detail
