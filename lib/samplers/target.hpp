#pragma once

#include "derive/posterior/layered.hpp"
#include "harmonium/ranks.hpp"
#include "harmonium/sampling.hpp"

namespace harmonium::detail {

/// For each of some rows, the distribution of its free units given its others. The model's own distribution
/// is that of one row with every unit free.
///
/// A *state* is a row of visible units, followed by any hidden units that are sampled and not summed out.
/// Sets of states have the shape [rows, states, width]. Use this class without gradients.
class Target {
 public:
  /// NaN marks the free units of `rows`. With `shared`, the ranks divide the chains among themselves.
  Target(Model& model, const Tensor& rows, bool shared);
  /// One row with every unit free.
  static Tensor free_row(const Model& model);

  Model& model() const { return whole_.model(); }
  /// Of the model whose visible layer is a state.
  Derivation& derivation() const { return *summed_; }
  const Layer& layer() const { return summed_->model().visible_layer(); }
  /// Whether block Gibbs can move the states, whose step costs a tenth of any other's.
  bool moves_by_blocks() const;

  int64_t rows() const { return free_.size(0); }
  int64_t width() const { return free_.size(2); }
  torch::TensorOptions options() const { return given_.options(); }
  /// Booleans, [rows, 1, width].
  const Tensor& free() const { return free_; }
  bool holds_units() const { return holds_units_; }
  /// The states with each row's own values in the units that are not free.
  Tensor with_held(const Tensor& states) const {
    return holds_units_ ? torch::where(free_, states, given_) : states;
  }
  /// The same, with the free units on each domain drawn anew from its base distribution, given the others.
  Tensor with_domains_spread(const Tensor& states, Generator& generator, bool regions_too = true) const;
  /// Of the free units that have a uniform distribution, [rows, 1].
  Tensor log_volume() const;
  /// As `Chains::held`, for this many flat chains of each row and their first `columns`.
  Tensor held(int64_t chains, int64_t columns) const;

  /// `function` of flat states, a batch at a time, with its first axis unflattened again.
  Tensor in_batches(const std::function<Tensor(const Tensor&)>& function, const Tensor& states) const;
  /// Without the base measure of counts, [rows, states].
  Tensor free_energy(const Tensor& states) const;

  /// States whose sampled hidden units suit these visible ones.
  Tensor states_of(const Tensor& v, Generator& generator);
  /// Flat chains of the whole model at these states.
  Chains chains_at(const Tensor& states, Generator& generator);

  /// This rank's part of some chains.
  ranks::Share share(int64_t chains) const {
    return shared_ ? ranks::share(chains) : ranks::Share{0, chains};
  }
  /// The ranks' chains, joined along `axis`.
  Tensor joined(const Tensor& part, int64_t axis = 1) const {
    return shared_ ? ranks::join_parts(part, axis) : part;
  }
  /// The first rank's values, so that processors which round differently still take the same decisions.
  Tensor agreed(const Tensor& values) const;
  /// For this rank's chains, on the device.
  Generator own_generator(Generator& generator) const;

 private:
  Derivation whole_;
  std::unique_ptr<Derivation> sampled_;  // Where hidden units could be summed out, but are cheaper to sample.
  std::optional<Layered> layered_;
  Derivation* summed_ = &whole_;
  Tensor given_;
  Tensor free_;
  bool holds_units_;
  bool shared_;
  int64_t batch_;
};

}  // namespace harmonium::detail
