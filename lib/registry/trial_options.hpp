#pragma once

#include "harmonium/options.hpp"

namespace harmonium::detail {

/// Options for building a model without data: `given`, with every default written out, and with small
/// stand-ins for the data's size and for required options.
Options trial_options(const std::string& model, const Options& given);

/// The same, with the default sizes cut down until enumeration and finite differences are quick.
Options small_options(const std::string& model, const Options& given);

}  // namespace harmonium::detail
