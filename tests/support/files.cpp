#include "support/files.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch_test_macros.hpp>
#include <csignal>
#include <thread>

#include "files/npy.hpp"

namespace harmonium::test {
namespace {

std::vector<char*> pointers(Words& words) {
  std::vector<char*> result;
  for (auto& word : words) result.push_back(word.data());
  result.push_back(nullptr);
  return result;
}

}  // namespace

Path source_folder() { return SOURCE_FOLDER; }

Path shared(const std::string& name) {
  auto path = source_folder().parent_path() / "shared" / name;
  if (!std::filesystem::exists(path)) SKIP("needs ../shared/" << name);
  return path;
}

Scratch::Scratch() {
  std::string name = std::filesystem::temp_directory_path() / "harmonium-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::write(const std::string& name, std::string_view bytes) const {
  detail::write_file(path_ / name, bytes);
  return *this / name;
}

std::string Scratch::save(const std::string& name, const Tensor& array) const {
  return write(name, detail::format_npy(array));
}

const Finished& Finished::ok() const {
  INFO(out << err);
  REQUIRE(status == 0);
  return *this;
}

Process::Process(const Words& words, const Words& environment, const std::string& program) {
  auto arguments = Words{Path(PROGRAM_FOLDER) / program} + words;
  // The first definition of a variable counts.
  auto variables = environment + Words{"OMP_NUM_THREADS=1", "HARMONIUM_MIRROR=http://127.0.0.1:1",
                                       "HARMONIUM_DATA=" + streams_ / "data", "PATH=/usr/bin:/bin",
                                       "HOME=" + streams_ / "."};
  // Results are compared with this process's, bit for bit, so both need the same kernels.
  for (const auto* name : {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}) {
    if (const auto* value = std::getenv(name)) variables.push_back(std::string(name) + "=" + value);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (streams_ / "out").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (streams_ / "err").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  const int failure = posix_spawn(&id_, arguments.front().c_str(), &actions, nullptr,
                                  pointers(arguments).data(), pointers(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(failure == 0);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

Finished Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), detail::read_file(streams_ / "out"),
          detail::read_file(streams_ / "err")};
}

void wait_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) FAIL("the program never got there");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

std::unique_ptr<Process> on_ranks(int count, const Words& words) {
  const std::string launcher = MPI_LAUNCHER;
  if (launcher.empty()) SKIP("this build has no MPI");
  // Open MPI's launcher refuses the root user, which containers often run as, unless it is told twice.
  const auto consent =
      geteuid() == 0 ? Words{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"} : Words{};
  return std::make_unique<Process>(Words{"--oversubscribe", "--bind-to", "none", "-n", std::to_string(count),
                                         Path(PROGRAM_FOLDER) / "harmonium"} +
                                       words,
                                   consent + Words{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,sm"}, launcher);
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace harmonium::test
