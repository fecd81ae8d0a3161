#include <csignal>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

namespace fs = std::filesystem;

const std::string base =
    "data = 'ring'\nmodel = 'grbm'\nhidden = 4\nbatch = 500\noptimiser = 'sgd'\nstandardise = true\n";
const std::string small_grid =
    base + "epochs = 2\nobjective = 'sm'\n[grid]\nlr = [\n0.001,  # low\n# 0.01,\n0.1,\n]\n";

Words sweep(const Scratch& scratch, const std::string& text, const std::string& out = "out") {
  return {"sweep", scratch.write("sweep.toml", text), "--out", scratch / out, "--json"};
}

}  // namespace

TEST_CASE("a sweep selects on validation data, survives divergence, and skips what is finished") {
  const Scratch scratch;
  const auto text =
      base +
      "epochs = 2\n[grid]\nobjective = ['sm', 'dsm']\nlr = [0.001, 0.1, 1e9]\n"
      "[sweep]\nseeds = [3, 4]\nsearch-seeds = 1\ncompare = 'objective'\nmeasure = ['loglik']\n";
  const auto outcome = run(sweep(scratch, text) + Words{"--jobs", "2"}).json();
  CHECK(outcome["cells"].size() == 8);
  REQUIRE(outcome["results"].size() == 2);
  for (const auto& row : outcome["results"]) {
    const auto measured = [&](const std::string& lr, int seed, const char* data) -> double {
      const auto folder =
          fmt::format("out/cells/lr={},objective={},seed={}", lr, row["objective"].get<std::string>(), seed);
      return run({"loglik", "--params", scratch / folder, "--data", data, "--json"}).json()["log_likelihood"];
    };
    if (row["objective"] != "sm") continue;
    const std::string best =
        measured("0.1", 3, "ring:validation") > measured("0.001", 3, "ring:validation") ? "0.1" : "0.001";
    CHECK(row["lr"] == best);
    const double first = measured(best, 3, "ring:test"), second = measured(best, 4, "ring:test");
    CHECK(row["seeds"] == 2);
    CHECK(std::abs(row["test"].get<double>() - (first + second) / 2) < 1e-9);
    CHECK(std::abs(row["test_standard_error"].get<double>() - std::abs(first - second) / 2) < 1e-9);
  }
  int tested = 0;
  for (const auto& cell : outcome["cells"]) {
    CHECK((cell["state"] == "diverged") == (cell["lr"] == "1e9"));
    tested += cell["test loglik"].is_null() ? 0 : 1;
  }
  CHECK(tested == 4);

  const auto again = run(sweep(scratch, text));
  CHECK(again.err.empty());
  CHECK(again.json() == outcome);
  CHECK_THAT(run(sweep(scratch, "momentum = 0.5\n" + text)).err, ContainsSubstring("choose another --out"));
}

TEST_CASE("a sweep's classifier has the errors that classify gives, on seeds that are searched or not") {
  const Scratch scratch;
  // The validation rows are coprime in number to the test rows, so the two errors cannot tie by chance.
  const auto outcome =
      run(sweep(scratch, base + "validation = 0.0997\nepochs = 1\nobjective = 'sm'\npenalties = [1]\n"
                                "[sweep]\nseeds = [0, 1]\nsearch-seeds = 1\nmeasure = 'classify'\n"))
          .json();
  REQUIRE(outcome["cells"].size() == 2);
  for (const auto& cell : outcome["cells"]) {
    const auto alone = run({"classify", "--params", scratch / ("out/" + cell["folder"].get<std::string>()),
                            "--data", "ring", "--validation", "0.0997", "--seed",
                            cell["seed"].get<std::string>(), "--penalties", "1", "--json"})
                           .json();
    CHECK(alone["error"] != alone["validation_error"]);
    CHECK(cell["test classify"] == 100 * alone["error"].get<double>());
    CHECK(cell["validation classify"] == 100 * alone["validation_error"].get<double>());
  }
}

TEST_CASE("the manual's sweep runs") {
  const Scratch scratch;
  const auto page = detail::read_file(source_folder() / "docs/guides/sweeps.md");
  const auto start = page.find("# rates.toml");
  const auto outcome =
      run(sweep(scratch, page.substr(start, page.find("```", start) - start)) + Words{"--jobs", "2"}).json();
  REQUIRE(outcome["results"].size() == 4);
  for (const auto& row : outcome["results"]) {
    CHECK(row["seeds"] == 3);
    CHECK(row["model.hidden"].is_string());
    CHECK(row["test_standard_error"] > 0);
  }
}

TEST_CASE("a sweep gives the same table on ranks as on local processes") {
  const Scratch scratch;
  const auto text = small_grid + "[sweep]\nseeds = [0, 1]\n";
  const auto shared = on_ranks(2, sweep(scratch, text, "ranks"))->wait();
  CHECK_THAT(shared.err, ContainsSubstring("[rank 0,") && ContainsSubstring("[rank 1,"));
  CHECK(shared.json()["results"] == run(sweep(scratch, text)).json()["results"]);
}

TEST_CASE("an interrupted sweep saves its cell, and continues it") {
  const Scratch scratch;
  const auto words = sweep(scratch, base + "epochs = 150\nobjective = 'sm'\n");
  Process process(words);
  wait_until([&] { return fs::exists(scratch / "out/cells/seed=0/metrics.csv"); });
  kill(process.id(), SIGINT);
  CHECK(process.wait().status == -SIGINT);
  CHECK(run(words).json()["finished"] == true);
  CHECK_THAT(detail::read_file(scratch / "out/cells/seed=0/log.txt"), ContainsSubstring("resuming at step"));
}

TEST_CASE("a sweep measures again on changed test data, and refuses changed training data") {
  const Scratch scratch;
  const auto rows = [&](const std::string& name, double scale) {
    return scratch.save(name, scale * torch::randn({50, 2}, make_generator(0)));
  };
  const auto words = sweep(scratch, fmt::format("data = '{}'\nvalidation = 0.2\nmodel = 'grbm'\nhidden = "
                                                "2\nobjective = 'sm'\nepochs = 1\nlevels = [1e-3]\n"
                                                "[sweep]\nmeasure = ['loglik', 'denoise']\ntest = '{}'\n",
                                                rows("data.npy", 1), scratch / "test.npy"));
  CHECK_THAT(run(words).err, ContainsSubstring("test.npy"));
  CHECK_FALSE(fs::exists(scratch / "out"));
  rows("test.npy", 1);
  const auto first = run(words).json()["results"];
  CHECK(first[1]["test"] < 1e-5);  // at the level that the top of the file gives
  rows("test.npy", 10);
  CHECK(run(words).json()["results"][0]["test"] < first[0]["test"]);
  rows("data.npy", 2);
  CHECK_THAT(run(words).err, ContainsSubstring("the data have changed"));
}

TEST_CASE("a cell that fails leaves the others their results") {
  const Scratch scratch;
  const auto finished = run(sweep(
      scratch, base + "epochs = 1\n[grid]\nobjective = ['pl', 'sm']\n[sweep]\ncompare = ['objective']\n"));
  CHECK(finished.status == 1);
  const auto outcome = nlohmann::json::parse(finished.out);
  CHECK(outcome["failures"].size() == 1);
  CHECK(outcome["results"][0]["test"].is_null());
  CHECK(outcome["results"][1]["test"].is_number());
}

TEST_CASE("a faulty sweep file is refused before anything is trained") {
  const auto [addition, cause] =
      GENERATE(std::tuple("learning-rate = [1, 2]\n", "'learning-rate' is not a flag of train"),
               std::tuple("batch = [10, 'many']\n", "--batch"),
               std::tuple("seed = [0, 1]\n", "list any seeds in [sweep]"),
               std::tuple("objective = ['sm', 'dsm']\n", "add 'objective' to 'compare'"),
               std::tuple("[sweep]\nmeasure = ['accuracy']\n", "no measure 'accuracy'"),
               std::tuple("divide = [1, 100]\n", "add 'divide' to 'compare'"),
               std::tuple("[train]\nmomentum = [0.1, 0.2]\n", "not a list"),
               std::tuple("momentum = [0.1,\nbatch = [1]\n", "is not valid TOML"),
               std::tuple("[sweep]\ntest = 0.2\n", "a fraction would be trained on"));
  const Scratch scratch;
  CHECK_THAT(run(sweep(scratch, small_grid + addition)).err,
             ContainsSubstring("sweep.toml") && ContainsSubstring(cause));
  CHECK_FALSE(fs::exists(scratch / "out"));
}

TEST_CASE("new refuses a bad name and a folder that is in use") {
  const Scratch scratch;
  CHECK_THAT(run({"new", scratch / "my model"}).err, ContainsSubstring("use letters, digits"));
  const auto kept = scratch.write("mine/energy.hpp", "mine");
  CHECK_THAT(run({"new", scratch / "mine"}).err, ContainsSubstring("already exists"));
  CHECK(detail::read_file(kept) == "mine");
}

TEST_CASE("a sweep's error includes that of an annealed log Z") {
  const Scratch scratch;
  const auto text =
      "data = 'bars'\nmodel = 'rbm'\nhidden = 30\nobjective = 'sml'\nepochs = 2\n[grid]\nlr = [0.0001]\n"
      "[sweep]\nseeds = [0, 1]\nmeasure = ['loglik']\n";
  const auto outcome = run(sweep(scratch, text)).json();
  const auto &result = outcome["results"][0], &cells = outcome["cells"];
  const double of_log_z =
      std::hypot(cells[0]["error of log Z"].get<double>(), cells[1]["error of log Z"].get<double>()) /
      std::sqrt(2);
  const double of_seeds =
      std::abs(cells[0]["test loglik"].get<double>() - cells[1]["test loglik"].get<double>()) / 2;
  CHECK(of_log_z > 0);
  CHECK(std::abs(result["test_standard_error"].get<double>() - std::hypot(of_log_z, of_seeds)) < 1e-9);

  // An annealed value that an earlier release saved has no error, and is measured again.
  const auto file = scratch / "out/cells/lr=0.0001,seed=0/cell.json";
  auto record = nlohmann::json::parse(detail::read_file(file));
  record.erase("errors");
  for (auto& values : record["values"]) values.begin().value() = -1;
  detail::write_file(file, record.dump());
  CHECK(run(sweep(scratch, text)).json()["results"] == outcome["results"]);
}

}  // namespace harmonium::test
