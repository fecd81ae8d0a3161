#pragma once

#include <optional>

#include "harmonium/model.hpp"

// An energy with a single one-hot hidden unit is a mixture. If each component is a Gaussian over the real
// units times independent one-hot units, then log Z, samples and every conditional have closed forms.
// All tensors here are on the CPU, and the numbers are float64.
namespace harmonium {

/// Visible units sorted into real ones and categories.
struct MixtureCells {
  /// NaN marks the units of `v` that are missing.
  MixtureCells(const Layer& visible, const Tensor& v);

  Tensor x;      ///< [rows, real units], with NaN for a hole.
  Tensor codes;  ///< [rows, categories], with −1 for a hole.
  Tensor order;  ///< Of the rows, such that those with the same holes in x follow one another.
};

/// exp(−F) as a weighted sum of normalised components.
struct MixtureForm {
  Tensor log_weights;        ///< [components]. The weights add up to Z.
  Tensor log_probabilities;  ///< [components, states of all categories]
  Tensor means;              ///< [components, real units]
  Tensor covariances;        ///< [components, real units, real units]
  Tensor first_state;        ///< [categories + 1]: where each category begins among the states.

  /// Those components alone.
  MixtureForm select(const Tensor& components) const;

  /// What follows from the cells that each row has.
  struct Given {
    Tensor log_mass;     ///< [rows]: log Σ exp(−F) over the row's holes.
    Tensor mean_x;       ///< Like `MixtureCells::x`.
    Tensor mean_states;  ///< [rows, states]: the probabilities of the categories that are missing.
    Tensor x;            ///< [draws, rows, real units]
    Tensor components;   ///< [draws, rows]: the one that each draw of x came from.
  };
  /// The two means are undefined unless `with_means`.
  Given given(const MixtureCells& cells, int64_t draws, bool with_means, Generator& generator) const;
};

/// The model at its present parameters; nothing unless the energy's structure makes it such a mixture.
std::optional<MixtureForm> mixture_form(Model& model);

/// A base for a normalised mixture that is the mean of several smaller ones, its members. They have equally
/// many components, which follow one another. The objective `da` makes each member a draw from the posterior
/// of the parameters, so that their spread is the doubt that the training rows leave.
class MixtureEnsemble {
 public:
  virtual ~MixtureEnsemble() = default;

  /// How many there are.
  virtual int64_t members() const = 0;
  /// Sets one member's parameters from a form whose weights add up to 1. It may have too few components, and
  /// the rest then get no weight. Runs without gradients.
  virtual void set_member(int64_t member, const MixtureForm& form) = 0;
};

}  // namespace harmonium
