#pragma once

#include "kernels/targets.hpp"

#include <c10/util/ScopeExit.h>
#include <hwy/highway.h>
#include <hwy/targets.h>

#include "support/models.hpp"

namespace harmonium::test {

/// Runs `body` in both types, with the kernels held to each instruction set that this machine has.
template <typename Body>
void on_every_simd_target(const Body& body) {
  const auto release = c10::make_scope_exit([] { hwy::SetSupportedTargetsForTest(0); });
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const auto type : {torch::kFloat, torch::kDouble}) {
      CAPTURE(hwy::TargetName(target), type);
      body(type);
    }
  }
}

}  // namespace harmonium::test
