#pragma once

#include <string>

#include "harmonium/units.hpp"

// Faults that both the record and a probe can find. `detail` says how it showed, and may be empty.
namespace harmonium::detail {

std::string mixing_message(const std::string& detail);
/// `side` is "hidden" or "visible".
std::string coupled_message(const std::string& side, const Block& first, const Block& second,
                            const std::string& detail);
std::string outside_message(const std::string& side, const Block& block, const std::string& detail);
/// Refuses an energy with no p(h|v), for this reason.
[[noreturn]] void refuse_hidden(const std::string& reason);

}  // namespace harmonium::detail
