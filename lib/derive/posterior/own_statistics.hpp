#pragma once

#include "capture/record.hpp"
#include "harmonium/family.hpp"
#include "harmonium/units.hpp"

namespace harmonium::detail {

/// The family whose statistics are the functions that the recorded energy takes of each unit of one hidden
/// block. Null unless the energy is linear in some such functions that hold no parameter and no other unit.
std::shared_ptr<const Family> family_from_energy(const Record& record, const Layer& hidden, size_t block);

}  // namespace harmonium::detail
