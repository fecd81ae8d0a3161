#pragma once

#include "util/fail.hpp"

namespace harmonium::detail {

struct MissingOption : Error {
  explicit MissingOption(const std::string& option)
      : Error(fmt::format("option '{0}' has no default; give it, as in --set model.{0}=VALUE", option)),
        name(option) {}
  std::string name;
};

}  // namespace harmonium::detail
