#pragma once

#include <sys/types.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "harmonium/core.hpp"

namespace harmonium::test {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;

Path source_folder();
/// A file or folder of the material that lies beside the project. Skips the test if it is not there.
Path shared(const std::string& name);

/// A new folder, removed afterwards.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  std::string operator/(const std::string& name) const { return path_ / name; }
  std::string write(const std::string& name, std::string_view bytes) const;
  std::string save(const std::string& name, const Tensor& array) const;

 private:
  Path path_;
};

struct Finished {
  int status;  ///< Negative for death by that signal.
  std::string out;
  std::string err;

  /// Fails the test unless the program succeeded.
  const Finished& ok() const;
  nlohmann::json json() const { return nlohmann::json::parse(ok().out); }
};

/// One of the project's programs, running. Its downloads can reach only a closed loopback port, unless
/// `environment` says otherwise.
class Process {
 public:
  explicit Process(const Words& words, const Words& environment = {},
                   const std::string& program = "harmonium");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  Finished wait();

 private:
  Scratch streams_;
  pid_t id_ = 0;
};

inline Finished run(const Words& words, const Words& environment = {}) {
  return Process(words, environment).wait();
}

/// `harmonium` under the MPI launcher, with its ranks on this machine. Skips the test in a build without MPI.
std::unique_ptr<Process> on_ranks(int count, const Words& words);

/// Fails the test if it takes minutes.
void wait_until(const std::function<bool()>& condition);

Words operator+(Words first, const Words& second);

}  // namespace harmonium::test
