// usage: harmonium-bench [--device cuda] [TEXT]   times the cases whose names contain TEXT
//        harmonium-bench [--device cuda] --loops HIDDEN BATCH STEPS   for against_torch_compile.py
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "saved/model_spec.hpp"
#include "tables.hpp"
#include "util/memory.hpp"

int main(int argc, char** argv) {
  using namespace harmonium::benchmark;
  at::set_num_threads(2);
  harmonium::detail::keep_freed_memory();
  torch::manual_seed(0);
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() >= 2 && words[0] == "--device") {
    device = harmonium::detail::chosen_device(words[1]);
    words.erase(words.begin(), words.begin() + 2);
  }
  if (words.size() == 4 && words[0] == "--loops") {
    print_whole_loops(std::stoll(words[1]), std::stoll(words[2]), std::stoll(words[3]));
    return 0;
  }
  fmt::print("batch {}, float32 and {}, unless a row says otherwise; median milliseconds\n", batch,
             device.is_cpu() ? "2 threads" : device.str());
  // The other tables measure the CPU's kernels and memory.
  for (const auto print : device.is_cpu() ? std::vector{print_steps, print_kernel, print_scaling,
                                                        print_architectures, print_first_calls, print_coupled}
                                          : std::vector{print_steps, print_architectures, print_coupled})
    print(words.empty() ? "" : words.front());
}
