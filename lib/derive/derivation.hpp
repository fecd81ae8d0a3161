#pragma once

#include "derive/batch_checks.hpp"
#include "derive/fast.hpp"
#include "derive/general/general.hpp"
#include "derive/view.hpp"
#include "util/device_arithmetic.hpp"

namespace harmonium::detail {

/// A model's derived functions, each on the cheapest path that is open to it. Making one records the energy
/// on a few rows, which notices changed members and computes whatever depends on the parameters alone. It is
/// therefore valid only until the model changes, and for at most one backward pass.
class Derivation {
 public:
  explicit Derivation(Model& model);

  /// With `beta`, [rows, 1], these are the conditionals of exp(−βE).
  Conditionals hidden_given(const Tensor& v, const Tensor& beta = {});
  Conditionals visible_given(const Tensor& h, const Tensor& beta = {});
  /// Whether the modelled units are independent given h and any context.
  bool visible_factorises();
  /// Their conditionals, where `v` supplies the context.
  Conditionals modelled_given(const Tensor& v, const Tensor& h, const Tensor& beta = {});
  /// −log Σᵥ exp(−E(v,h)), where p(v|h) factorises.
  Tensor hidden_free_energy(const Tensor& h);
  /// log Z, by enumerating the hidden layer or else the visible one.
  Tensor log_partition(bool over_hidden);
  /// The free energy's form, if it is quadratic in discrete units.
  std::optional<Pairwise> pairwise(const Tensor& v);
  /// As `FlipPlan::independent_units`, for rows like these; empty if the plan has none.
  std::vector<Tensor> independent_units(const Tensor& v);
  Natural visible_natural(const Tensor& h);
  /// These two are for independent hidden units.
  Natural hidden_natural(const Tensor& v);
  Marginal marginal(const Tensor& v);
  /// Without the base measure of v.
  Tensor free_energy(const Tensor& v);
  Tensor score(const Tensor& v);
  /// Autograd's score, even where that is not the true one. A sampler's test of acceptance makes up for it.
  Tensor force(const Tensor& v);
  ScoreTerms score_terms(const Tensor& v);
  MeanScoreTerms mean_score_terms(const Batch& batch, const std::array<double, 3>& factors);
  /// For a layer's view, whose whole has been found smooth.
  ScoreTerms unchecked_score_terms(const Tensor& v);
  /// The same as if every scored unit were real.
  ScoreTerms flat_score_terms(const Tensor& v);
  /// G·x, for the metric under which the terms of units on a domain are taken.
  Tensor metric_times(const Tensor& v, const Tensor& x) const;
  /// ‖∂ĥ/∂v‖²; undefined if it has no fast path.
  Tensor contraction(const Tensor& v);
  Tensor flip_differences(const Tensor& v, const Tensor& units = {});
  /// For each of these runs of visible units, of any kinds, the change in F of each column's move: as for
  /// `flip_differences` or, for counts, of adding `step`.
  std::vector<Tensor> block_differences(const Tensor& v, const Layer& blocks, double step = 1);
  /// Why those are not on the fast path; empty if they are.
  std::string block_differences_obstacle(int64_t rows, const Layer& blocks);

  /// The view that is kept under this key: a layer's number, or a negative one.
  View& view(int64_t key, const std::function<std::shared_ptr<View>(Model&)>& make);
  /// Of the view in which the metric is the plain one, or this one if that is so already. It leaves out
  /// regions, unless there is nothing else.
  Derivation& on_real_line();
  /// Rows as that one takes them.
  Tensor to_real_line(const Tensor& v) const;
  /// The rows, with any unit that lies on a singular edge moved just inside.
  Tensor off_singular_edges(const Tensor& v) const;

  /// Why p(h|v) and F have no closed form; empty if they have.
  std::string inexactness() const;
  void require_exact() const;
  /// Refuses a density that exact score matching may get wrong. Steps that the record cannot judge are
  /// tried at `v`.
  void require_smooth(const Tensor& v);
  /// Why autograd's score is not the slope of F; empty if nothing in the record says so.
  std::string score_fault() const;

  /// Checks a layer of values, and returns the fast path if it is open to them.
  FastPath* admit(Quantity quantity, const Tensor& values);
  /// Of all that has been compiled so far.
  std::string tapes() { return (fast_ ? fast_->tapes() : "") + (in_charts_ ? in_charts_->tapes() : ""); }

  Model& model() const { return model_; }
  const Analysis& analysis() const { return *analysis_; }
  const Energy& energy() const { return general_.energy(); }
  const GeneralPath& general() const { return general_; }

  /// Why the fast path to a quantity is not taken on this many rows; empty if it is.
  std::string obstacle(Quantity quantity, int64_t rows);

 private:
  struct Refreshed {
    ForwardPass pass;
    std::shared_ptr<Analysis> analysis;
    Constants constants;
    DeviceArithmetic arithmetic;
  };
  static Refreshed refresh(Model& model);
  Derivation(Model& model, Refreshed refreshed);

  JointTerms joint_terms(const Tensor& v);
  Tensor flips_of_columns(FastPath* path, const Tensor& v, const Tensor& columns, bool of_context);
  /// With a metric that `on_real_line` makes plain, or else regions.
  Layer scored_blocks(bool regions) const;
  ScoreTerms region_terms(const Block& block, const Tensor& v, const Tensor& slope);
  void require_proved_smooth();
  void require_continuous(const Tensor& v) const;
  /// With zeros in the columns that are not scored.
  Tensor scored_part(const Tensor& x) const;

  Model& model_;
  DeviceArithmetic arithmetic_;
  ForwardPass pass_;
  std::shared_ptr<Analysis> analysis_;
  GeneralPath general_;
  BatchChecks checks_;
  std::unique_ptr<FastPath> fast_;
  std::unique_ptr<Derivation> given_context_;
  std::unique_ptr<Derivation> in_charts_;
};

/// Whether the energy has been seen to write to a buffer each time that it runs.
bool updates_buffers(Model& model);

}  // namespace harmonium::detail
