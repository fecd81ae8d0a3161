#pragma once

#include "harmonium/observer.hpp"

namespace harmonium::detail {

/// The same, with a function that does nothing in place of each that is missing.
Observer completed(Observer observer);

}  // namespace harmonium::detail
