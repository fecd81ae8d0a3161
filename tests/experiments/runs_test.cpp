#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "files/safetensors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

Words training(const std::string& objective, const std::string& folder, int epochs) {
  const bool real = objective == "dsm";
  return {"train",
          "--model",
          real ? "grbm" : "rbm",
          "--data",
          real ? "edges" : "bars",
          "--hidden",
          "6",
          "--batch",
          "250",
          "--objective",
          objective,
          "--epochs",
          std::to_string(epochs),
          "--out",
          folder};
}

NamedTensors checkpoint(const std::string& folder) {
  return detail::parse_safetensors(detail::read_file(folder + "/checkpoint.safetensors")).tensors;
}

void check_same_bits(const std::string& folder, const std::string& other) {
  CHECK(
      (detail::read_file(folder + "/model.safetensors") == detail::read_file(other + "/model.safetensors")));
  const auto expected = checkpoint(other);
  const auto actual = checkpoint(folder);
  REQUIRE(detail::keys(actual) == detail::keys(expected));
  for (const auto& [name, tensor] : actual) {
    CAPTURE(name);
    CHECK(tensor.equal(expected.at(name)));
  }
}

/// Waits until the running program has written a checkpoint of its own.
void wait_for_checkpoint(const std::string& folder) {
  const auto written = [&] {
    std::error_code missing;
    return fs::last_write_time(folder + "/checkpoint.safetensors", missing);
  };
  wait_until([&, before = written()] { return written() != before; });
}

/// Leaves the process stopped while its checkpoint is half written.
void stop_inside_save(const Process& process, const std::string& folder) {
  const auto saving = [&] { return fs::exists(folder + "/checkpoint.safetensors.part"); };
  wait_until([&] {
    if (!saving()) return false;
    kill(process.id(), SIGSTOP);
    waitpid(process.id(), nullptr, WUNTRACED);
    if (saving()) return true;
    kill(process.id(), SIGCONT);
    return false;
  });
}

}  // namespace

TEST_CASE("a run that is killed at random moments resumes to the same bits") {
  const std::string objective = GENERATE("rm", "fpcd", "dsm");
  CAPTURE(objective);
  const Scratch scratch;
  run(training(objective, scratch / "calm", 40)).ok();

  const auto resumed = training(objective, scratch / "killed", 40) + Words{"--resume"};
  std::mt19937 engine(1);
  for (int round = 0; round < 7; ++round) {
    Process process(resumed + Words{"--checkpoint-seconds", "0"});
    if (round > 0) wait_for_checkpoint(scratch / "killed");
    std::this_thread::sleep_for(std::chrono::microseconds(engine() % 40'000));
    if (round % 3 == 2) stop_inside_save(process, scratch / "killed");
    kill(process.id(), SIGKILL);
    REQUIRE(process.wait().status == -SIGKILL);
  }
  CHECK_THAT(run(resumed).ok().err, ContainsSubstring("resuming at step"));
  check_same_bits(scratch / "killed", scratch / "calm");
}

TEST_CASE("a finished run continues to the bits of a longer one") {
  const auto extra = GENERATE(
      Words{"--objective", "sml", "--set", "objective.temperatures=2"},
      Words{"--optimiser", "sgd", "--momentum", "0.5"},
      Words{"--model", "mpot", "--set", "model.covariance=4", "--data", "ring", "--objective", "fpcd"},
      Words{"--objective", "nce"});
  const Scratch scratch;
  run(training("pl", scratch / "whole", 2) + extra).ok();
  run(training("pl", scratch / "parts", 1) + extra).ok();
  run(training("pl", scratch / "parts", 2) + extra + Words{"--resume"}).ok();
  check_same_bits(scratch / "parts", scratch / "whole");
}

TEST_CASE("Ctrl-C and SIGHUP save, and then end the process by that signal, also during L-BFGS") {
  const Scratch scratch;
  const bool lbfgs = GENERATE(false, true);
  const auto command = [&](const std::string& name) {
    return training("pl", scratch / name, lbfgs ? 0 : 40) + Words{"--lbfgs", lbfgs ? "60" : "0", "--resume"};
  };
  run(command("calm")).ok();
  Process process(command("stopped") + Words{"--checkpoint-seconds", "0"});
  for (int i = 0; i < 4; ++i) wait_for_checkpoint(scratch / "stopped");
  const int signal = lbfgs ? SIGHUP : SIGINT;
  kill(process.id(), signal);
  const auto stopped = process.wait();
  CHECK(stopped.status == -signal);
  CHECK_THAT(stopped.out, ContainsSubstring("--resume"));
  run(command("stopped")).ok();
  check_same_bits(scratch / "stopped", scratch / "calm");
}

TEST_CASE("a run is not overwritten, shared or resumed with other settings") {
  const Scratch scratch;
  const auto bits = torch::rand({40, 5}, make_generator(0)) < 0.5;
  const auto command = training("pl", scratch / "run", 1) + Words{"--data", scratch.save("x.npy", bits)};
  run(command).ok();
  const auto model = detail::read_file(scratch / "run/model.safetensors");

  CHECK_THAT(run(command).err, ContainsSubstring("already holds a run"));
  CHECK_THAT(run(command + Words{"--resume", "--lr", "0.5", "--hidden", "7"}).err,
             ContainsSubstring("lr was") && ContainsSubstring("model.hidden was"));
  CHECK_THAT(run(command + Words{"--resume", "--data", scratch.save("y.npy", ~bits)}).err,
             ContainsSubstring("data checksum was"));
  CHECK(run(command + Words{"--overwrite", "--objective", "sm"}).status == 1);
  run(command + Words{"--resume", "--data", scratch.save("moved.npy", bits)}).ok();
  CHECK((detail::read_file(scratch / "run/model.safetensors") == model));

  const Process first(command + Words{"--overwrite", "--epochs", "100000000", "--checkpoint-seconds", "0"});
  wait_for_checkpoint(scratch / "run");
  CHECK_THAT(run(command + Words{"--resume"}).err, ContainsSubstring("another process"));
}

TEST_CASE("a full disk stops the run and keeps the last model") {
  const Scratch scratch;
  run(training("pl", scratch / "run", 1)).ok();
  const auto model = detail::read_file(scratch / "run/model.safetensors");
  const std::string file = GENERATE("checkpoint", "model");
  fs::create_symlink("/dev/full", scratch / ("run/" + file + ".safetensors.part"));
  const auto longer = training("pl", scratch / "run", 2) + Words{"--resume"};
  const auto result = run(longer);
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("No space left"));
  CHECK((detail::read_file(scratch / "run/model.safetensors") == model));
  run(longer).ok();
}

TEST_CASE("divergence exits with an error and leaves a finite model") {
  const Scratch scratch;
  const auto result = run(training("dsm", scratch / "run", 3) + Words{"--lr", "1e6"});
  CHECK(result.status == 1);
  CHECK_THAT(result.err, ContainsSubstring("diverged at step 1") && ContainsSubstring("last good model"));
  CHECK(parameter(*load_model(scratch / "run").model, "W").abs().max().item<double>() < 1);
}

TEST_CASE("a run of format version 1 resumes") {
  const Scratch scratch;
  const auto fixtures = source_folder() / "tests" / "fixtures" / "version-1";
  fs::copy(fixtures / "run", scratch / "run");
  const Words command{"train",
                      "--config",
                      fixtures / "run.toml",
                      "--data",
                      fixtures / "data.csv",
                      "--out",
                      scratch / "run",
                      "--resume",
                      "--json"};
  const auto before = checkpoint(scratch / "run");
  CHECK(run(command).json()["steps"] == 6);
  for (const auto& [name, tensor] : checkpoint(scratch / "run")) CHECK(tensor.equal(before.at(name)));
  CHECK(run(command + Words{"--epochs", "3"}).json()["steps"] == 9);
}

}  // namespace harmonium::test
