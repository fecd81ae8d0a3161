#pragma once

#include "harmonium/sweeps.hpp"

namespace harmonium {

/// The sweep that a TOML file describes, with keys that are the command line's flags. It still needs an
/// `out`.
SweepSpec read_sweep(const std::filesystem::path& file);

}  // namespace harmonium
