#pragma once

// Comes before any of Highway's headers. Our tiles are arrays of vectors, which Arm's SVE and RISC-V's
// vectors cannot be in, having no fixed size. NEON serves on Arm.
#define HWY_DISABLED_TARGETS (HWY_ALL_SVE | HWY_RVV)
