#pragma once

#include <set>

#include "capture/record.hpp"
#include "harmonium/family.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// The family whose statistics are the functions that the recorded energy takes of each unit of one hidden
/// block. Null unless the energy is linear in some such functions that hold no parameter and no other unit.
std::shared_ptr<const Family> family_from_energy(const Record& record, const Layer& hidden, size_t block);
/// The same where those functions are known to be these powers.
std::shared_ptr<const Family> family_of_powers(const Units& units, const std::set<int64_t>& powers);

}  // namespace harmonium::detail
