#pragma once

#include "derive/fast.hpp"
#include "derive/general.hpp"

namespace harmonium::detail {

/// A model's derived functions, each on the fastest path that is open to it. Making one records the energy on
/// a few rows, which notices changed members and computes whatever depends on the parameters alone. It is
/// therefore valid only until the model changes, and for at most one backward pass.
class Derivation {
 public:
  explicit Derivation(Model& model);

  /// With `beta`, [rows, 1], these are the conditionals of exp(−βE).
  Conditionals hidden_given(const Tensor& v, const Tensor& beta = {});
  Conditionals visible_given(const Tensor& h, const Tensor& beta = {});
  /// −log Σᵥ exp(−E(v,h)), where p(v|h) factorises.
  Tensor hidden_free_energy(const Tensor& h);
  /// The free energy's form, if it is quadratic in discrete units.
  std::optional<Pairwise> pairwise(const Tensor& v);
  Natural visible_natural(const Tensor& h);
  Marginal marginal(const Tensor& v);
  Tensor free_energy(const Tensor& v);
  Tensor score(const Tensor& v);
  ScoreTerms score_terms(const Tensor& v);
  Tensor flip_differences(const Tensor& v, const Tensor& units = {});

  Model& model() const { return model_; }
  const Analysis& analysis() const { return *analysis_; }
  const Energy& energy() const { return general_.energy(); }

  /// Why `part` of the plan cannot be used on this many rows; empty if it can.
  template <typename Path>
  std::string obstacle(Attempt<Path> Plan::* part, int64_t rows) {
    if (ModelCache::of(model_)->force_general_path) return "the general path was asked for";
    if (!fast_) return analysis_->obstacle;
    if (!(fast_->plan().*part).path) return (fast_->plan().*part).obstacle;
    return analysis_->holds_for(model_, rows) ? "" : "the energy's operations change with the number of rows";
  }

 private:
  Derivation(Model& model, const Record& record);

  /// The fast path, if it is open to this layer of values.
  template <typename Path>
  FastPath* fast(Attempt<Path> Plan::* part, const Tensor& values) {
    return obstacle(part, values.size(0)).empty() ? fast_.get() : nullptr;
  }
  void require_continuous(const Tensor& v) const;

  Model& model_;
  std::shared_ptr<Analysis> analysis_;
  GeneralPath general_;
  std::unique_ptr<FastPath> fast_;
};

void require_smooth_density(const Model& model, const Analysis& analysis);

}  // namespace harmonium::detail
