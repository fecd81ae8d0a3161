#include <dlfcn.h>

#include <regex>

#include "commands.hpp"

namespace harmonium::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;

constexpr auto energy_source = R"(#pragma once

#include <harmonium/harmonium.hpp>

/// E(v,h) = −v′Wh − a′v − b′h over bits. Change the units, the parameters and the energy; the rest is derived.
struct Energy : harmonium::Model {
  torch::Tensor W, a, b;

  explicit Energy(const harmonium::Options& o) {
    const auto d = o.columns(), k = o.size("hidden", 32);
    visible("v", harmonium::binary(d));  // or spin, one_hot, real, positive
    hidden("h", harmonium::binary(k));
    W = register_parameter("W", 0.1 * torch::randn({d, k}));
    a = register_parameter("a", torch::zeros({d}));
    b = register_parameter("b", torch::zeros({k}));
  }

  /// One number for each row of v.
  torch::Tensor energy(const torch::Tensor& v, const harmonium::Hidden& h) override {
    return -((v.matmul(W) + b) * h["h"]).sum(1) - v.matmul(a);
  }
};
)";

constexpr auto main_source = R"(#include "energy.hpp"

int main(int argc, char** argv) { return harmonium::run_cli<Energy>("@NAME@", argc, argv); }
)";

constexpr auto check_source = R"(#include <iostream>

#include "energy.hpp"

// Compares what is derived from the energy with finite differences, enumeration and quadrature.
int main() {
  Energy model({{"columns", 5}, {"hidden", 3}});
  const auto report = harmonium::check(model);
  std::cout << report;
  return report ? 0 : 1;
}
)";

constexpr auto cmake_source = R"(cmake_minimum_required(VERSION 3.25)
project(@NAME@ LANGUAGES CXX)
find_package(harmonium REQUIRED)

# LibTorch's headers are parsed once, and not after each change to the energy.
file(CONFIGURE OUTPUT headers.cpp CONTENT "")
add_library(headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
target_link_libraries(headers PUBLIC harmonium::harmonium)
target_precompile_headers(headers PRIVATE <harmonium/harmonium.hpp>)

add_executable(program main.cpp)
set_target_properties(program PROPERTIES OUTPUT_NAME @NAME@)
target_link_libraries(program PRIVATE harmonium::harmonium)
target_precompile_headers(program REUSE_FROM headers)

add_executable(gradient-check check.cpp)
set_target_properties(gradient-check PROPERTIES OUTPUT_NAME @NAME@-check)
target_link_libraries(gradient-check PRIVATE harmonium::harmonium)
target_precompile_headers(gradient-check REUSE_FROM headers)
enable_testing()
add_test(NAME gradients COMMAND gradient-check)
)";

/// The folder above the lib/ that holds the shared library with this function.
template <typename Function>
fs::path prefix_of(Function* function) {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(function), &library);
  return fs::canonical(library.dli_fname).parent_path().parent_path();
}

std::string for_shell(const std::string& word) {
  if (std::regex_match(word, std::regex("[-A-Za-z0-9_./=+]+"))) return word;
  return "'" + std::regex_replace(word, std::regex("'"), "'\\''") + "'";
}

/// They name this Harmonium and its LibTorch, and the compiler and tools of the environment around those.
std::vector<std::string> build_commands(const fs::path& folder, const std::string& name) {
  const auto torch = prefix_of(&c10::get_default_dtype);
  const auto tool = [&](const char* program) { return torch / "bin" / program; };
  const auto cmake = fs::exists(tool("cmake")) ? for_shell(tool("cmake")) : "cmake";
  const auto build = folder / "build";
  auto configure = fmt::format("{} -S {} -B {} -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH={}", cmake,
                               for_shell(folder), for_shell(build),
                               for_shell(prefix_of(&for_shell).string() + ";" + torch.string()));
  if (fs::exists(tool("g++"))) configure += " -DCMAKE_CXX_COMPILER=" + for_shell(tool("g++"));
  if (fs::exists(tool("ninja"))) configure += " -G Ninja -DCMAKE_MAKE_PROGRAM=" + for_shell(tool("ninja"));
  return {configure, fmt::format("{} --build {}", cmake, for_shell(build)),
          for_shell(build / (name + "-check")),
          fmt::format("{} train --objective rm --data bars --epochs 20 --out {}", for_shell(build / name),
                      for_shell(folder / "runs" / "first"))};
}

}  // namespace

Outcome new_command(const Arguments& arguments) {
  auto folder = fs::path(arguments.run.out).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  const std::string name = folder.filename();
  if (!std::regex_match(name, std::regex("[A-Za-z0-9][-A-Za-z0-9_]*")))
    fail(
        "'{}' cannot name a program and a model; use letters, digits, - and _, starting with a letter or "
        "digit",
        name);
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    fail("{} already exists, and nothing in it was changed; choose another name", folder.string());
  const auto commands = build_commands(folder, name);
  for (const auto& [file, source] : {std::pair("energy.hpp", energy_source),
                                     {"main.cpp", main_source},
                                     {"check.cpp", check_source},
                                     {"CMakeLists.txt", cmake_source},
                                     {".gitignore", "build/\nruns/\n"}}) {
    save_text(folder / file, std::regex_replace(source, std::regex("@NAME@"), name));
  }
  return {{{"folder", folder.string()}, {"commands", commands}},
          fmt::format("The energy is in {}. To build, check and train it:\n\n  {}\n",
                      (folder / "energy.hpp").string(), fmt::join(commands, "\n  "))};
}

}  // namespace harmonium::cli
