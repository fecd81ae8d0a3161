// The entry point for libFuzzer; see `run` beside this file.
#include <cstdlib>

#include "files/bytes.hpp"
#include "fuzz/targets.hpp"

namespace {

const harmonium::test::FuzzTarget* target = nullptr;

}  // namespace

/// The last argument is the corpus folder, whose name is that of the target.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  target =
      &harmonium::test::fuzz_targets().at((is_directory(corpus) ? corpus : corpus.parent_path()).filename());
  for (size_t i = 0; is_directory(corpus) && i < target->valid_inputs.size(); ++i) {
    harmonium::detail::write_file(corpus / ("valid-" + std::to_string(i)), target->valid_inputs[i]);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    target->parse({data, size});
    return 0;
  } catch (const harmonium::Error&) {
    return 0;
  }
}
