#pragma once

#include "harmonium/preprocessing.hpp"

namespace harmonium::detail {

/// A data set that is known by name.
struct NamedSet {
  std::vector<std::string> splits;  ///< The first is meant when none is named.
  std::function<Dataset(const std::string& split)> load;
  /// The preprocessing that suits discrete units and continuous ones, when the user asks for none.
  PreprocessingOptions for_discrete{};
  PreprocessingOptions for_continuous{};
};

const std::map<std::string, NamedSet>& named_sets();

struct NamedSource {
  std::string name;
  std::string split;
  const NamedSet* set;
};

/// The set and split of "NAME" or "NAME:SPLIT"; nothing if there is no such set.
std::optional<NamedSource> find_named(const std::string& source);

}  // namespace harmonium::detail
