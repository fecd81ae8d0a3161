#include "fuzz/targets.hpp"

#include <catch2/catch_test_macros.hpp>
#include <random>

#include "harmonium/core.hpp"

namespace harmonium::test {

TEST_CASE("the parsers take their valid inputs, and meet damaged ones with nothing but an Error") {
  const auto survives = [](const FuzzTarget& target, const std::string& bytes) {
    try {
      target.parse(bytes);
      return true;
    } catch (const Error&) {
      return false;
    }
  };
  std::mt19937 engine(0);
  for (const auto& [name, target] : fuzz_targets()) {
    for (const auto& valid : target.valid_inputs) {
      CAPTURE(name, valid);
      CHECK(survives(target, valid));
      for (int trial = 0; trial < 300; ++trial) {
        auto damaged = valid;
        damaged[engine() % damaged.size()] = static_cast<char>(engine());
        CHECK_NOTHROW(survives(target, damaged));
      }
    }
  }
}

}  // namespace harmonium::test
