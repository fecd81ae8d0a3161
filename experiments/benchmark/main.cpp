// usage: harmonium-bench [TEXT]   times the cases whose names contain TEXT
#include <ATen/Parallel.h>
#include <fmt/ranges.h>

#include "tables.hpp"
#include "util/memory.hpp"

void harmonium::benchmark::Table::row(const std::vector<std::string>& cells) {
  if (!heading_.empty()) {
    fmt::print("\n| {} |\n|{}|\n", fmt::join(heading_, " | "),
               fmt::join(std::vector<std::string>(heading_.size(), "---"), "|"));
    heading_.clear();
  }
  fmt::print("| {} |\n", fmt::join(cells, " | "));
  std::fflush(stdout);
}

int main(int argc, char** argv) {
  using namespace harmonium::benchmark;
  at::set_num_threads(2);
  harmonium::detail::keep_freed_memory();
  torch::manual_seed(0);
  fmt::print("batch {}, float32 and 2 threads, unless a row says otherwise; median milliseconds\n", batch);
  for (const auto print : {print_steps, print_kernel, print_scaling, print_architectures, print_first_calls})
    print(argc > 1 ? argv[1] : "");
}
