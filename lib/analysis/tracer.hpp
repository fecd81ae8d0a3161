#pragma once

#include <set>

#include "analysis/dependence.hpp"
#include "analysis/interpreter.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// Carries labels from a record's inputs through each operation, entry by entry.
class Tracer : public Interpreter<Dependence> {
 public:
  using Mark = Dependence::Mark;

  /// An operation that brought two labels together where it must not, and two such labels.
  struct Fault {
    std::string operation;
    int32_t lowest;
    int32_t highest;
  };

  /// `inputs` has a fact for each input to follow. The terms' blocks are those of `layer`, if it is given.
  Tracer(const Provenance& provenance, unsigned trusted, std::map<size_t, Dependence> inputs,
         Layer layer = {})
      : Interpreter(provenance), trusted_(trusted), inputs_(std::move(inputs)), layer_(std::move(layer)) {}

  std::optional<Fault> fault_in(const Dependence& x) const;

  std::map<Term, std::string> origins;
  bool used_fixed_index = false;
  /// If it is given, gets the lowest and the highest label of every entry that is at fault.
  std::set<std::pair<int64_t, int64_t>>* joined = nullptr;

 protected:
  /// For an operation with no rule.
  virtual Dependence lost(size_t output);
  void note_joined(const Dependence& x, const Tensor& where) const;
  Dependence blamed(Dependence x, Tensor where);
  Dependence finished(Dependence fact, size_t output) override;

 private:
  std::optional<Dependence> settled(size_t id) override;
  Dependence number(double value) override;
  Dependence add(const Dependence& a, const Dependence& b) override { return a + b; }
  Dependence multiply(const Dependence& a, const Dependence& b) override;
  Dependence nonlinear(const Dependence& x, const std::function<std::vector<Term>(const Term&)>& image = {});
  bool is_positive_power(const Term& term) const;
  Dependence power(const Dependence& x, double exponent) override;
  /// log(c·xᵖ) = log c + p log x.
  Dependence logarithm(const Dependence& x);
  /// For a function that is linear on each side of zero, or else constant there.
  std::optional<Dependence> kink_at_zero();
  Dependence function(size_t output);
  /// `yes` where the mask, which is the value `id`, holds, and elsewhere `no`.
  Dependence chosen(size_t id, const Dependence& yes, const Dependence& no);
  Dependence along_axes(size_t output);
  Dependence contract(size_t first) override;
  /// As if each output saw the whole picture, in all the channels of its group.
  Dependence convolved(size_t output);
  std::optional<Dependence> rearranged(size_t output);
  /// For a write at places that can change.
  std::optional<Dependence> written_by_index();
  Dependence other(size_t output) override;

  unsigned trusted_;
  std::map<size_t, Dependence> inputs_;
  Layer layer_;
  std::vector<Fault> faults_;
};

}  // namespace harmonium::detail
