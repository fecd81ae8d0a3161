#include "device/emulation.hpp"

#include "backend/cuda/nvrtc.hpp"
#include "util/fail.hpp"

namespace harmonium::test {

detail::Accelerator::Launch emulated(const std::string& source, const std::vector<std::string>& kernels) {
  const Scratch scratch;
  auto text = source;
  for (const auto& name : kernels) text += fmt::format("EMULATE({})\n", name);
  // The loader knows a library by its path, so each gets another.
  static int libraries = 0;
  const auto library = scratch / fmt::format("kernels{}.so", libraries++);
  const auto built = Process({"-std=c++20", "-fsanitize=address", "-fPIC", "-shared", "-w", "-include",
                              source_folder() / "tests/device/host_cuda.hpp",
                              scratch.write("kernels.cpp", text), "-o", library},
                             {}, HOST_COMPILER)
                         .wait();
  if (built.status != 0) detail::fail("the host cannot compile it: {}", built.err);
  using Grid = bool (*)(const void*, unsigned, unsigned);
  std::vector<Grid> grids;
  for (const auto& name : kernels)
    grids.push_back(
        reinterpret_cast<Grid>(detail::function_in(library.c_str(), ("emulate_" + name).c_str())));
  return [grids](size_t kernel, detail::Accelerator::Grid grid, std::span<const int64_t> words) {
    if (!grids.at(kernel)(words.data(), grid[0], grid[1]))
      detail::fail("a block's threads reach different barriers");
  };
}

Finished run_sanitised(const std::string& name, const std::vector<std::string>& environment) {
  // The sanitiser must be loaded first, to put its guards around every tensor.
  return Process({name},
                 environment + Words{"LD_PRELOAD=" SANITISER, "CUDA_VISIBLE_DEVICES=",
                                     "ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=8:"
                                     "alloc_dealloc_mismatch=0:detect_stack_use_after_return=0"},
                 "harmonium-device-tests")
      .wait();
}

}  // namespace harmonium::test
