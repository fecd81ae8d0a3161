#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace harmonium::test {

/// A parser of ours. On any bytes it must return or throw an Error, and nothing else.
struct FuzzTarget {
  std::function<void(std::string_view)> parse;
  std::vector<std::string> valid_inputs;
};

const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace harmonium::test
