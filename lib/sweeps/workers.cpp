#include "sweeps/workers.hpp"

#include <ATen/Parallel.h>
#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "mpi/job.hpp"
#include "ranks/transport.hpp"
#include "sweeps/record.hpp"
#include "util/text.hpp"

namespace harmonium {
namespace detail {
namespace {

constexpr auto job_variable = "HARMONIUM_SWEEP_JOB";

/// That of `serve_sweeps`, which a worker gets too.
Words command_line;

Path log_of(const Job& job) { return Path(job.folder) / "log.txt"; }

std::vector<char*> pointers(Words& words) {
  std::vector<char*> result;
  for (auto& word : words) result.push_back(word.data());
  result.push_back(nullptr);
  return result;
}

pid_t start(const Job& job) {
  Words variables{fmt::format("{}={}", job_variable, job.text())};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!ranks::belongs_to_launcher(*variable)) variables.emplace_back(*variable);
  }
  const auto arguments = pointers(command_line), environment = pointers(variables);
  std::filesystem::create_directories(job.folder);
  const int log = open(log_of(job).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (log < 0) fail("cannot write {}; choose another --out", log_of(job).string());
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
  if (child < 0) fail("cannot start another process; lower --jobs");
  return child;
}

std::string cause_of_failure(const Job& job, int status) {
  if (WIFSIGNALED(status))
    return fmt::format("killed by signal {}; if memory ran out, lower --jobs", WTERMSIG(status));
  const auto log = read_file(log_of(job));
  const auto error = log.rfind("error: ");
  return error == std::string::npos ? fmt::format("exit status {}", WEXITSTATUS(status))
                                    : std::string(trim(std::string_view(log).substr(error + 7)));
}

std::string describe_result(const Job& job) {
  const auto record = CellRecord::read(job.folder);
  if (!record.diverged.empty()) return "diverged";
  std::string line = job.split.substr(0, job.split.find(' '));
  for (const auto& measure : job.measures)
    line += fmt::format(" {} {:.6g}", measure.name, record.value(job.split, measure.key()));
  return line;
}

/// Is told of each job that ends, with the cause if it failed.
using JobEnded = std::function<void(const Job&, const std::optional<std::string>& failure)>;

void run_in_workers(const std::vector<Job>& jobs, int at_once, const Observer& observer,
                    const JobEnded& ended) {
  std::map<pid_t, const Job*> running;
  bool stopping = false;
  for (auto next = jobs.begin(); !running.empty() || (next != jobs.end() && !stopping);) {
    if (observer.should_stop() && !std::exchange(stopping, true)) {
      for (const auto& [child, job] : running) kill(child, SIGTERM);
    }
    for (; next != jobs.end() && !stopping && std::ssize(running) < at_once; ++next)
      running[start(*next)] = &*next;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    std::erase_if(running, [&](const auto& entry) {
      int status = 0;
      if (waitpid(entry.first, &status, WNOHANG) == 0) return false;
      if (!stopping)
        ended(*entry.second,
              status == 0 ? std::nullopt : std::optional(cause_of_failure(*entry.second, status)));
      return true;
    });
  }
}

void run_here(const std::vector<Job>& jobs, const Observer& observer, const JobEnded& ended) {
  const auto put_back =
      c10::make_scope_exit([threads = at::get_num_threads()] { at::set_num_threads(threads); });
  for (const auto& job : jobs) {
    if (observer.should_stop()) return;
    const auto log = [&](const std::string& line) {
      std::ofstream(log_of(job), std::ios::app) << line << '\n';
    };
    std::optional<std::string> failure;
    try {
      if (!carry_out(job, {.on_message = log, .should_stop = observer.should_stop})) return;
    } catch (const std::exception& error) {
      failure = message_of(error);
      log("error: " + *failure);
    }
    ended(job, failure);
  }
}

}  // namespace

bool has_workers() { return !command_line.empty(); }

Words run_jobs(const std::vector<Job>& jobs, int at_once, const Observer& observer) {
  Words failures;
  size_t finished = 0;
  const auto ended = [&](const Job& job, const std::optional<std::string>& failure) {
    const auto line = fmt::format("{}: {}", Path(job.folder).filename().string(),
                                  failure ? *failure : describe_result(job));
    if (failure) failures.push_back(line);
    const auto rank = ranks::count() > 1 ? fmt::format("rank {}, ", ranks::rank()) : "";
    observer.on_message(fmt::format("[{}{} of {}] {}", rank, ++finished, jobs.size(), line));
    observer.on_progress(static_cast<double>(finished) / static_cast<double>(jobs.size()));
  };
  has_workers() ? run_in_workers(jobs, at_once, observer, ended) : run_here(jobs, observer, ended);
  return failures;
}

}  // namespace detail

std::optional<int> serve_sweeps(int argc, const char* const* argv) {
  const char* job = std::getenv(detail::job_variable);
  if (job == nullptr) {
    detail::command_line.assign(argv, argv + argc);
    return std::nullopt;
  }
  try {
    tune_process();
    return detail::carry_out(detail::Job::from(job), terminal_observer("training")) ? 0 : 128 + SIGTERM;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", detail::message_of(error));
    return 1;
  }
}

}  // namespace harmonium
