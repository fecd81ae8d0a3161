#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "files/locked_file.hpp"
#include "files/safetensors.hpp"
#include "mpi/job.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/limits.hpp"

namespace harmonium::test {
namespace {

Words short_run(const std::string& folder) {
  return {"train",    "--model", "rbm",      "--objective", "pl",    "--data", "bars",
          "--hidden", "4",       "--epochs", "1",           "--out", folder};
}

}  // namespace

TEST_CASE("of srun's tasks only one trains in a folder, even one after the other") {
  const Scratch scratch;
  const auto task = [&](const std::string& step, const std::string& number) {
    return run(
        short_run(scratch / "run") + Words{"--overwrite"},
        {"SLURM_JOB_ID=7", "SLURM_STEP_ID=" + step, "SLURM_STEP_NUM_TASKS=2", "SLURM_PROCID=" + number});
  };
  task("0", "1").ok();
  CHECK_THAT(task("0", "0").err, ContainsSubstring("--mpi=pmix"));
  task("1", "0").ok();
}

TEST_CASE("without MPI, a launcher's single task runs and one of several is refused") {
  namespace fs = std::filesystem;
  // The library looks for MPI beside itself, so a copy of it has none.
  const Scratch scratch;
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&ranks::join), &own);
  fs::copy_file(own.dli_fname, scratch / "library.so");
  const auto task = [&](const Words& variables) {
    return run({"data", "bars"}, variables + Words{"LD_PRELOAD=" + scratch / "library.so"});
  };
  task({"PMIX_RANK=0"}).ok();
  CHECK_THAT(task({"PMI_RANK=1", "PMI_SIZE=2"}).err, ContainsSubstring("this build has no MPI"));
}

TEST_CASE("a lock file keeps a second training out") {
  const Scratch scratch;
  const detail::LockedFile lock(scratch.write("run/.lock", ""));
  CHECK_THAT(run(short_run(scratch / "run")).err, ContainsSubstring("another process"));
}

TEST_CASE("a file that two write at once is whole, and stays private") {
  namespace fs = std::filesystem;
  const Scratch scratch;
  const std::string first(100'000, 'a'), second(50'000, 'b');
  const auto file = scratch.write("out", first);
  constexpr auto own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(file, own);
  const std::jthread other([&] {
    for (int i = 0; i < 30; ++i) detail::write_file(file, second);
  });
  for (int i = 0; i < 30; ++i) {
    detail::write_file(file, first);
    const auto found = detail::read_file(file);
    CHECK((found == first || found == second));
  }
  CHECK(fs::status(file).permissions() == own);
}

TEST_CASE("threads and memory follow taskset and the groups above") {
  const Scratch scratch;
  scratch.write("groups/job/memory.max", "1000\n");
  scratch.write("groups/job/task/memory.max", "max\n");
  scratch.write("groups/job/task/cpu.max", "max 100000\n");
  scratch.write("groups/cpu,cpuacct/job/cpu.cfs_quota_us", "150000\n");
  scratch.write("groups/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  const auto limits = detail::group_limits(scratch.write("own", "3:cpu,cpuacct:/job/task\n0::/job/task\n"),
                                           scratch / "groups");
  CHECK(limits.bytes == 1000);
  CHECK(limits.cores == 1.5);

  cpu_set_t before, one{};
  sched_getaffinity(0, sizeof before, &before);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  CHECK(detail::usable_cores() == 1);
  sched_setaffinity(0, sizeof before, &before);
}

TEST_CASE("a small model takes one thread") {
  const Scratch scratch;
  unsetenv("OMP_NUM_THREADS");
  run(short_run(scratch / "run")).ok();
  CHECK(read_settings(scratch / "run").at("threads") == "1");
}

TEST_CASE("output that cannot be written is a failure") {
  const auto child = fork();
  if (child == 0) {
    const std::array words{"harmonium", "data", "bars", "--json"};
    _exit(std::freopen("/dev/full", "w", stdout) == nullptr ? 0 : run_cli(words.size(), words.data()));
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == 1);
}

TEST_CASE("absurd sizes are refused before anything is allocated") {
  const Scratch scratch;
  CHECK_THAT(run(short_run(scratch / "run") + Words{"--epochs", "9223372036854775807"}).err,
             ContainsSubstring("number of epochs"));
  run(short_run(scratch / "run")).ok();
  auto file = detail::parse_safetensors(detail::read_file(scratch / "run/model.safetensors"));
  auto options = nlohmann::json::parse(file.metadata.at("options"));
  options["hidden"] = "1000000";
  file.metadata["options"] = options.dump();
  CHECK_THROWS_WITH(load_model(scratch.write("edited.safetensors", detail::format_safetensors(file))),
                    ContainsSubstring("far larger model"));
}

TEST_CASE("a run does not resume on renamed columns") {
  const Scratch scratch;
  const auto train = [&](const std::string& header) {
    return run(short_run(scratch / "run") +
               Words{"--resume", "--data", scratch.write("x.csv", header + "\n0,1,1\n1,0,1\n")});
  };
  train("a,b,c").ok();
  CHECK_THAT(train("b,a,c").err, ContainsSubstring("columns was"));
}

TEST_CASE("standardising makes no second copy of the data") {
  const Scratch scratch;
  const auto peak_kilobytes = [&](int64_t rows) {
    // A child's peak starts at its parent's, so the file is written without ever being held whole.
    const auto chunk = torch::randn({1000, 500}, make_generator(0));
    const auto header = fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, 500), }}", rows);
    std::ofstream file(scratch / "x.npy", std::ios::binary);
    file << std::string("\x93NUMPY\1\0\x76\0", 10) << fmt::format("{:117}\n", header);
    for (int64_t row = 0; row < rows; row += 1000) file << detail::bytes_of(chunk);
    file.close();
    run({"train", "--model", "grbm", "--objective", "sm", "--hidden", "2", "--data", scratch / "x.npy",
         "--standardise", "--validation", "0.01", "--epochs", "0", "--out", scratch / "run", "--overwrite"})
        .ok();
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return usage.ru_maxrss;
  };
  const auto small = peak_kilobytes(10'000);
  CHECK(peak_kilobytes(160'000) - small < 1.5 * 300'000);
}

}  // namespace harmonium::test
