#pragma once

#include <array>
#include <memory>
#include <set>

#include "harmonium/model.hpp"

namespace harmonium::detail {

struct Analysis;
class StandingRecord;
class View;

/// What the library remembers about one model between calls.
struct ModelCache {
  static const std::shared_ptr<ModelCache>& of(const Model& model) { return model.cache_; }
  /// For the library's own models, which may make any units visible.
  static std::pair<Layer&, Layer&> layers_of(Model& model) { return {model.visible_, model.hidden_}; }

  std::string name;  ///< In the registry; empty for a model that was constructed directly.
  bool force_general_path = false;
  bool force_fast_path = false;  ///< Even where the general one is cheaper.
  bool force_sampled_path = false;
  bool assumed_smooth = false;
  /// How often smoothness has been required, which shows whether an objective rests on it.
  int64_t smoothness_requests = 0;
  /// Whether data may lie anywhere between the states of bits and spins, as the codes of a layer below do.
  bool takes_means = false;
  /// If positive, the score is by this many visible columns only, as if the later ones were context.
  int64_t scored_columns = 0;
  std::set<int64_t> unscored;  ///< The offsets of further blocks that it is not by.
  /// Those that the energy has been seen to write to each time that it runs.
  std::vector<Tensor> updated_buffers;
  /// Which of the numbers in the energy have been seen to change, as a temperature does.
  std::vector<bool> varying_numbers;
  /// Whether the model overrides `penalty`, and `constrain`, where its C++ class does not show that.
  std::function<std::pair<bool, bool>()> has_hooks;
  /// Set while no code that could change the energy has run since it was last looked at.
  bool unchanged = false;
  std::shared_ptr<StandingRecord> standing;
  /// A hash of each row that the model is known to have been fitted to, in ascending order.
  std::vector<uint64_t> training_rows;
  /// Of each row, while a view calls the energy; undefined for the present level.
  Tensor levels;
  /// Those in which the level is context, and in which it is modelled.
  std::array<std::shared_ptr<View>, 2> level_views;
  /// The latest first. Keeping a few spares a new analysis each time that the mode or the type changes back.
  std::vector<std::shared_ptr<Analysis>> analyses;
};

}  // namespace harmonium::detail
