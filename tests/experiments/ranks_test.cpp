#include <csignal>

#include "files/safetensors.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

NamedTensors arrays(const std::string& file) {
  return detail::parse_safetensors(detail::read_file(file)).tensors;
}

void check_close(const std::string& folder, const std::string& other, double tolerance) {
  const auto expected = arrays(other + "/model.safetensors");
  for (const auto& [name, values] : arrays(folder + "/model.safetensors")) {
    CAPTURE(name);
    CHECK(absolute_error(values, expected.at(name)) <= tolerance);
  }
}

/// The process that the launcher started for this rank.
pid_t process_of_rank(const Process& launcher, int rank) {
  std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", launcher.id()));
  for (pid_t child = 0; children >> child;) {
    std::ifstream environment(fmt::format("/proc/{}/environ", child));
    for (std::string variable; std::getline(environment, variable, '\0');) {
      if (variable == fmt::format("OMPI_COMM_WORLD_RANK={}", rank)) return child;
    }
  }
  FAIL("the rank is not running");
  return 0;
}

}  // namespace

TEST_CASE("ranks give the parameters of one process, with batches that do not divide evenly") {
  const auto [objective, ranks, extra] =
      GENERATE(std::tuple("rm", 2, Words{"--model", "rbm", "--binarise", "0"}),
               std::tuple("sm", 2, Words{"--model", "mpot", "--set", "model.covariance=5"}),
               std::tuple("sm", 3, Words{"--model", "grbm", "--lbfgs", "3", "--weight-decay", "0.01"}));
  CAPTURE(objective, ranks);
  const Scratch scratch;
  auto generator = make_generator(0);
  const auto words = Words{"train",
                           "--objective",
                           objective,
                           "--hidden",
                           "4",
                           "--dtype",
                           "float64",
                           "--batch",
                           "37",
                           "--epochs",
                           "3",
                           "--json",
                           "--data",
                           scratch.save("data.npy", torch::randn({1111, 6}, generator)),
                           "--weights",
                           scratch.save("weights.npy", torch::rand({1111}, generator)),
                           "--validation",
                           "0.1"} +
                     extra;
  const auto alone = run(words + Words{"--out", scratch / "alone"}).json();
  const auto shared = on_ranks(ranks, words + Words{"--out", scratch / "shared"})->wait().json();
  check_close(scratch / "shared", scratch / "alone", 1e-9);
  for (const auto* metric : {"loss", "validation_loss"})
    CHECK(std::abs(shared[metric].get<double>() - alone[metric].get<double>()) < 1e-9);
}

TEST_CASE("a killed rank ends the job, and the run resumes to the same bits") {
  const int victim = GENERATE(0, 1);
  const Scratch scratch;
  const auto words = [&](const std::string& folder, int epochs) {
    return Words{"train",
                 "--model",
                 "rbm",
                 "--objective",
                 "fpcd",
                 "--data",
                 "bars",
                 "--hidden",
                 "6",
                 "--batch",
                 "251",
                 "--set",
                 "objective.chains=7",
                 "objective.temperatures=2",
                 "--epochs",
                 std::to_string(epochs),
                 "--out",
                 scratch / folder,
                 "--resume"};
  };
  const auto job = on_ranks(2, words("killed", 1000) + Words{"--checkpoint-seconds", "0"});
  wait_until([&] {
    const auto file = scratch / "killed/metrics.csv";
    return std::filesystem::exists(file) && std::ranges::count(detail::read_file(file), '\n') > 2;
  });
  kill(process_of_rank(*job, victim), SIGKILL);
  CHECK(job->wait().status != 0);

  const auto saved = detail::parse_safetensors(detail::read_file(scratch / "killed/checkpoint.safetensors"));
  const int step = nlohmann::json::parse(saved.metadata.at("progress"))["step"];
  REQUIRE(step >= 20);
  const int epochs = step / 20 + 2;
  CHECK_THAT(on_ranks(2, words("killed", epochs))->wait().ok().err,
             ContainsSubstring(fmt::format("resuming at step {} ", step)));
  on_ranks(2, words("undisturbed", epochs))->wait().ok();
  check_close(scratch / "killed", scratch / "undisturbed", 0);
  // Another number of ranks takes over the chains.
  CHECK_THAT(run(words("killed", epochs + 1)).ok().err, ContainsSubstring("resuming"));
}

TEST_CASE("ranks share out chains and annealing runs") {
  const Scratch scratch;
  on_ranks(2, {"train", "--model", "rbm", "--objective", "sml", "--data", "bars", "--hidden", "8", "--epochs",
               "4", "--lr", "0.03", "--out", scratch / "run"})
      ->wait()
      .ok();
  const Words loglik{"loglik", "--params", scratch / "run", "--data", "bars:test", "--json"};
  const auto exact = run(loglik).json();
  const auto annealed =
      on_ranks(2, loglik + Words{"--method", "ais", "--chains", "201", "--temperatures", "1000"})
          ->wait()
          .json();
  CHECK(std::abs(annealed["log_z"].get<double>() - exact["log_z"].get<double>()) <
        4.5 * annealed["standard_error"].get<double>());
  CHECK(annealed["effective_sample_size"] > 101);  // more than either rank has

  on_ranks(2, {"sample", "--params", scratch / "run", "--count", "7", "--steps", "5", "--out",
               scratch / "samples.npy"})
      ->wait()
      .ok();
  const auto samples = load_data(scratch / "samples.npy").values;
  CHECK(samples.size(0) == 7);
  CHECK_FALSE(samples.slice(0, 0, 3).equal(samples.slice(0, 3, 6)));
}

TEST_CASE("ranks tell of an error once, and all stop") {
  const Scratch scratch;
  const auto [flags, cause] =
      GENERATE(std::tuple(Words{"--batch", "1"}, "more ranks (2) than rows in a batch (1)"),
               std::tuple(Words{"--optimiser", "sgd", "--lr", "1e9"}, "training diverged at step"));
  const auto failed = on_ranks(2, Words{"train", "--model", "grbm", "--objective", "sm", "--data", "ring",
                                        "--out", scratch / "run"} +
                                      flags)
                          ->wait();
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring(cause));
  CHECK(failed.err.find("error:") == failed.err.rfind("error:"));
}

TEST_CASE("a missing GPU is a clear error") {
  const auto failed = run({"explain", "--model", "rbm", "--device", "cuda"}, {"CUDA_VISIBLE_DEVICES="});
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("CUDA") && ContainsSubstring("--device cpu"));
  CHECK_THAT(run({"explain", "--model", "rbm", "--device", "gpu"}).err,
             ContainsSubstring("cpu, cuda or cuda:N"));
}

}  // namespace harmonium::test
