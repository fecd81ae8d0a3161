// Steps in C++ that from_python.py times beside its own, in one process.
#include "tables.hpp"

extern "C" {

/// Of a built-in model with 500 hidden units, on these float32 rows. It lasts as long as the process.
void* harmonium_make_step(const char* model, const char* objective, float* rows, int64_t count,
                          int64_t columns) {
  using namespace harmonium::benchmark;
  return new Step(
      derived(model, {{"hidden", 500}}, objective, torch::from_blob(rows, {count, columns}).clone()));
}

void harmonium_take_step(void* step) { (*static_cast<harmonium::benchmark::Step*>(step))(); }
}
