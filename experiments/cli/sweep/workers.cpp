#include "sweep/workers.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "interruption.hpp"
#include "ranks/transport.hpp"
#include "sweep/record.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

detail::Path log_of(const Job& job) { return detail::Path(job.folder) / "log.txt"; }

std::vector<char*> pointers(Words& words) {
  std::vector<char*> result;
  for (auto& word : words) result.push_back(word.data());
  result.push_back(nullptr);
  return result;
}

pid_t start(const Job& job, Words command_line) {
  Words variables{job.variable()};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!detail::ranks::belongs_to_launcher(*variable)) variables.emplace_back(*variable);
  }
  const auto arguments = pointers(command_line), environment = pointers(variables);
  std::filesystem::create_directories(job.folder);
  const int log = open(log_of(job).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (log < 0) detail::fail("cannot write {}; choose another --out", log_of(job).string());
  const pid_t child = fork();
  if (child == 0) {
    // In a group of its own the child hears of an interruption once, from us, and so gets to save.
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    execve("/proc/self/exe", arguments.data(), environment.data());
    _exit(127);
  }
  close(log);
  if (child < 0) detail::fail("cannot start another process; lower --jobs");
  return child;
}

std::string cause_of_failure(const Job& job, int status) {
  if (WIFSIGNALED(status))
    return fmt::format("killed by signal {}; if memory ran out, lower --jobs", WTERMSIG(status));
  const auto log = detail::read_file(log_of(job));
  const auto error = log.rfind("error: ");
  return error == std::string::npos ? fmt::format("exit status {}", WEXITSTATUS(status))
                                    : std::string(detail::trim(std::string_view(log).substr(error + 7)));
}

std::string describe_result(const Job& job) {
  const auto record = CellRecord::read(job.folder);
  if (!record.diverged.empty()) return "diverged";
  std::string line = job.split.substr(0, job.split.find(' '));
  for (const auto& measure : job.measures)
    line += fmt::format(" {} {:.6g}", measure.name, record.value(job.split, measure.key()));
  return line;
}

}  // namespace

Words run_jobs(const std::vector<Job>& jobs, const Words& command_line, int at_once) {
  Words failures;
  std::map<pid_t, const Job*> running;
  bool stopping = false;
  size_t finished = 0;
  for (auto next = jobs.begin(); !running.empty() || (next != jobs.end() && !stopping);) {
    if (Interruption::signal() != 0 && !std::exchange(stopping, true)) {
      for (const auto& [child, job] : running) kill(child, SIGTERM);
    }
    for (; next != jobs.end() && !stopping && std::ssize(running) < at_once; ++next)
      running[start(*next, command_line)] = &*next;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    std::erase_if(running, [&](const auto& entry) {
      int status = 0;
      if (waitpid(entry.first, &status, WNOHANG) == 0) return false;
      if (stopping) return true;
      const Job& job = *entry.second;
      const auto line = fmt::format("{}: {}", detail::Path(job.folder).filename().string(),
                                    status == 0 ? describe_result(job) : cause_of_failure(job, status));
      if (status != 0) failures.push_back(line);
      const auto rank = detail::ranks::count() > 1 ? fmt::format("rank {}, ", detail::ranks::rank()) : "";
      fmt::print(stderr, "[{}{} of {}] {}\n", rank, ++finished, jobs.size(), line);
      return true;
    });
  }
  return failures;
}

}  // namespace harmonium::cli
