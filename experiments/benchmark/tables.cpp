#include "tables.hpp"

#include <fmt/ranges.h>

void harmonium::benchmark::Table::row(const std::vector<std::string>& cells) {
  if (!heading_.empty()) {
    fmt::print("\n| {} |\n|{}|\n", fmt::join(heading_, " | "),
               fmt::join(std::vector<std::string>(heading_.size(), "---"), "|"));
    heading_.clear();
  }
  fmt::print("| {} |\n", fmt::join(cells, " | "));
  std::fflush(stdout);
}
