#include "backend/cuda/nvrtc.hpp"

#include <c10/util/ScopeExit.h>
#include <c10/util/env.h>
#include <c10/util/hash.h>
#include <dlfcn.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

/// Calls one of NVRTC's functions, and says whether it succeeded. By default they are found through the stub
/// by which LibTorch finds its own copy.
template <typename... Parameters>
bool nvrtc(const char* name, Parameters... arguments) {
  const auto library = c10::utils::get_env("HARMONIUM_NVRTC").value_or("libcaffe2_nvrtc.so");
  return reinterpret_cast<int (*)(Parameters...)>(function_in(library.c_str(), name))(arguments...) == 0;
}

std::filesystem::path kernel_folder() {
  using c10::utils::get_env;
  if (const auto own = get_env("HARMONIUM_CACHE")) return *own + "/kernels";
  if (const auto shared = get_env("XDG_CACHE_HOME")) return *shared + "/harmonium/kernels";
  const auto home = get_env("HOME");
  return home ? *home + "/.cache/harmonium/kernels" : "";
}

}  // namespace

void* function_in(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
  void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
  if (function == nullptr)
    fail("{} cannot be loaded ({}); HARMONIUM_NVRTC can name NVRTC's library", name, dlerror());
  return function;
}

DeviceBinary compile_cuda(const std::string& source, int architecture) {
  void* program = nullptr;
  if (!nvrtc("nvrtcCreateProgram", &program, source.c_str(), "harmonium.cu", 0, nullptr, nullptr))
    fail("NVRTC could not start");
  const auto destroy = c10::make_scope_exit([&] { nvrtc("nvrtcDestroyProgram", &program); });
  const auto target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options{target.c_str(), "--std=c++17", "--disable-warnings", "--ptxas-options=--verbose"};
  const bool compiled =
      nvrtc("nvrtcCompileProgram", program, static_cast<int>(options.size()), options.data());
  const auto read = [&](const std::string& getter) {
    size_t size = 0;
    nvrtc((getter + "Size").c_str(), program, &size);
    std::string bytes(size, '\0');
    nvrtc(getter.c_str(), program, bytes.data());
    return bytes;
  };
  auto report = read("nvrtcGetProgramLog");
  std::erase(report, '\0');
  if (!compiled) fail("NVRTC cannot compile it for sm_{}: {}", architecture, report);
  return {read("nvrtcGetCUBIN"), report};
}

std::string cached_cubin(const std::string& source, int architecture) {
  int major = 0, minor = 0;
  nvrtc("nvrtcVersion", &major, &minor);
  const auto digest = [](const std::string& bytes) { return c10::sha1(bytes).str(); };
  const auto folder = kernel_folder();
  if (folder.empty()) return compile_cuda(source, architecture).cubin;
  // A file starts with the digest of the rest, since the driver trusts whatever it is given.
  const auto file = folder / fmt::format("{}-sm_{}-{}.{}", digest(source), architecture, major, minor);
  std::ifstream in(file, std::ios::binary);
  std::string claimed;
  std::getline(in, claimed);
  std::string cubin(std::istreambuf_iterator<char>(in), {});
  if (claimed == digest(cubin)) return cubin;

  cubin = compile_cuda(source, architecture).cubin;
  const auto staged = fmt::format("{}.{}", file.string(), std::random_device()());
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::ofstream(staged, std::ios::binary) << digest(cubin) << '\n' << cubin;
  std::filesystem::rename(staged, file, ignored);
  return cubin;
}

}  // namespace harmonium::detail
