#pragma once

namespace harmonium::benchmark {

/// Runs independent fused multiply-adds in registers on the calling thread, with the vectors that the kernels
/// use, and returns how many float32 lanes' worth it did.
double run_multiply_adds();

}  // namespace harmonium::benchmark
