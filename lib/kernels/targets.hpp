#pragma once

// Comes before any of Highway's headers. Our tiles are arrays of vectors, which Arm's SVE and RISC-V's
// vectors cannot be in, having no fixed size. NEON serves on Arm. The x86 targets below add only integer and
// 16-bit instructions to a target that stays, so they would cost time to compile and gain nothing.
#define HWY_DISABLED_TARGETS \
  (HWY_ALL_SVE | HWY_RVV | HWY_SSSE3 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
