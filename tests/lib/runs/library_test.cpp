#include <c10/util/ScopeExit.h>

#include <harmonium/measurements.hpp>
#include <harmonium/run_report.hpp>
#include <harmonium/sweeps.hpp>

#include "files/bytes.hpp"
#include "runs/flags.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

RunSpec small_run(const std::string& out = "") {
  return {.model = {.name = "grbm", .options = {{"hidden", 3}}},
          .objective = "dsm",
          .data = {.source = "ring", .preprocessing = {.standardise = true}},
          .training = {.epochs = 2, .batch = 500},
          .out = out};
}

}  // namespace

TEST_CASE("a program's run, stopped and resumed, has the bits of the command's") {
  const Scratch scratch;
  auto spec = small_run(scratch / "own");
  spec.training.seed = 7;
  spec.threads = 1;
  int steps = 0;
  const auto stopped = train_run(spec, {.should_stop = [&] { return ++steps == 3; }});
  CHECK(!stopped.finished);
  CHECK(stopped.steps == 3);
  spec.resume = true;
  CHECK(train_run(spec).finished);
  run({"train", "--model", "grbm", "--hidden", "3", "--objective", "dsm", "--data", "ring", "--standardise",
       "--epochs", "2", "--batch", "500", "--seed", "7", "--out", scratch / "typed"})
      .ok();
  CHECK((detail::read_file(scratch / "own/model.safetensors") ==
         detail::read_file(scratch / "typed/model.safetensors")));
  CHECK(read_curves(scratch / "own").at("epoch") == std::vector<double>{0, 1, 2});

  write_report({.runs = {scratch / "own"},
                .out = scratch / "report.html",
                .skip = {"samples", "denoise", "classify"}});
  const auto shown =
      load_data(scratch / "report-files/log-likelihood.csv", {.drop_columns = {"run", "method", "space"}})
          .values[0][0];
  const auto measured = measure_likelihood({.params = scratch / "own"}, {.source = "ring:test"});
  // The report's test rows are the same, since these steps draw nothing.
  CHECK(std::abs(shown.item<double>() - measured.likelihood.log_likelihood.value) < 1e-5);
  CHECK_THROWS_WITH(train_run(small_run()), ContainsSubstring("no out"));
}

TEST_CASE("a program's sweep runs in its own process, and the command continues it") {
  const Scratch scratch;
  const SweepSpec spec{
      .run = small_run(), .grid = {{"lr", {"1e-3", "0.1"}}}, .measures = {"loglik"}, .out = scratch / "out"};
  int steps = 0;
  CHECK(run_sweep(spec, {.should_stop = [&] { return ++steps > 3; }}).stopped);
  const auto summary = run_sweep(spec);
  REQUIRE(summary.selections.size() == 1);
  const auto nats = [&](const std::string& rate, const char* data) {
    return measure_likelihood({.params = scratch / ("out/cells/lr=" + rate + ",seed=0")}, {.source = data})
        .likelihood.log_likelihood.value;
  };
  const std::string best = nats("0.1", "ring:validation") > nats("1e-3", "ring:validation") ? "0.1" : "1e-3";
  CHECK(summary.selections[0].setting.at("lr") == best);
  CHECK(std::abs(summary.selections[0].test.value - nats(best, "ring:test")) < 1e-5);

  const auto again = run(
      {"sweep",
       scratch.write("sweep.toml",
                     "data = 'ring'\nmodel = 'grbm'\nhidden = 3\nobjective = 'dsm'\nstandardise = true\n"
                     "epochs = 2\nbatch = 500\n[grid]\nlr = [0.001, 1e-1]\n[sweep]\nmeasure = 'loglik'\n"),
       "--out", scratch / "out", "--json"});
  CHECK(again.err.empty());
  CHECK(again.json()["results"][0]["test"] == summary.selections[0].test.value);
}

TEST_CASE("the manual's program prints the likelihoods of its run and of its sweep's best cell") {
  const Scratch scratch;
  double first = 0, best = 0;
  std::istringstream(Process({scratch / "out"}, {}, "library-example").wait().ok().out) >> first >> best;
  for (const auto& [printed, folder] :
       {std::pair(first, "out/first"), {best, "out/rates/cells/lr=0.03,seed=0"}}) {
    const double nats = run({"loglik", "--params", scratch / folder, "--data", "bars:test", "--json"})
                            .json()["log_likelihood"];
    CHECK(std::abs(printed - nats) < 1e-3);
  }
  CHECK(std::filesystem::exists(scratch / "out/report.html"));
}

TEST_CASE("a run's flags give back the run") {
  const Words flags{"--seed=3",
                    "--dtype=float64",
                    "--objective=sm",
                    "--model=mlp",
                    "--lr=0.30000000000000004",
                    "--average=false",
                    "--freeze=a,b",
                    "--data=x y.csv",
                    "--drop-columns=\"x,y\",z",
                    "--divide=1",
                    "--binarise=random",
                    "--set=model.hidden=4,3",
                    "--set=objective.error=2"};
  const auto spec = detail::parse_run(flags);
  CHECK(spec.data.reading.drop_columns == Words{"x,y", "z"});
  CHECK(spec.training.learning_rate == 0.1 + 0.2);
  CHECK(detail::flags_of(spec) == flags);
  CHECK(detail::flags_of({}).empty());
}

TEST_CASE("a half-finished sweep of format version 1 resumes, however its numbers are now spelled") {
  namespace fs = std::filesystem;
  const Scratch scratch;
  fs::copy(source_folder() / "tests/fixtures/version-1", scratch / ".", fs::copy_options::recursive);
  const auto back = c10::make_scope_exit([here = fs::current_path()] { fs::current_path(here); });
  fs::current_path(scratch / ".");
  auto text = detail::read_file("sweep.toml");
  if (GENERATE(false, true)) {
    for (const auto& [old, now] : {std::pair<std::string, std::string>("1e-3", "0.001"),
                                   {"0.010", "1e-2"},
                                   {"9e-1", "0.9"},
                                   {"2e-1", "0.20"}})
      text.replace(text.find(old), old.size(), now);
  }
  const auto finished = detail::read_file("sweep/cells/lr=1e-3,seed=0/cell.json");
  const auto result = run({"sweep", scratch.write("now.toml", text), "--out", "sweep", "--json"});
  CHECK(result.json()["cells"].size() == 3);
  CHECK(std::distance(fs::directory_iterator("sweep/cells"), {}) == 3);
  CHECK(detail::read_file("sweep/cells/lr=1e-3,seed=0/cell.json") == finished);
  CHECK_THAT(detail::read_file("sweep/cells/lr=0.010,seed=0/log.txt"), ContainsSubstring("resuming at step"));
  // The same sweep by that release, undisturbed.
  const ReadOptions numbers{.drop_columns = {"state", "seconds", "folder", "test loglik", "test denoise"}};
  CHECK(absolute_error(load_data("sweep/cells.csv", numbers).values,
                       load_data("sweep-cells.csv", numbers).values) < 1e-6);
}

}  // namespace harmonium::test
