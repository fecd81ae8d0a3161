#pragma once

#include "harmonium/runs.hpp"

namespace harmonium::detail {

/// What a run may choose for itself. A run keeps it when it is resumed, and one that was saved without it has
/// none.
struct AutoDefaults {
  bool chains = false;    ///< Whether to temper them, and how many threads to use.
  bool model = false;     ///< The sizes, preprocessing and settings that the model names as its defaults.
  bool held_out = false;  ///< To hold out rows, and to keep the model that does best on them.
  bool centring = false;  ///< To take the steps in centred coordinates, where the model's defaults do.

  /// What the flags leave open. One who gives both the objective and the epochs has tuned the run by hand.
  static AutoDefaults of(const RunSpec& run);
  static AutoDefaults from(const std::string& text);
  std::string text() const;
};

/// A run to resume, with what its flags leave open taken from its saved settings. The model's defaults may
/// have changed since it began.
RunSpec with_earlier_choices(RunSpec run, std::map<std::string, std::string> settings);

}  // namespace harmonium::detail
