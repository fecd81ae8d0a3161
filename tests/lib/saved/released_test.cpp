// The files in tests/fixtures/version-1-c39308a were saved by that release, and are never written again.
#include <c10/util/ScopeExit.h>

#include "files/bytes.hpp"
#include "files/safetensors.hpp"
#include "model/layer.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Works in a copy of the fixtures, since their settings name the data by relative paths.
void among_released_files(const std::function<void()>& work) {
  namespace fs = std::filesystem;
  const Scratch scratch;
  fs::copy(source_folder() / "tests/fixtures/version-1-c39308a", scratch / ".", fs::copy_options::recursive);
  const auto back = c10::make_scope_exit([here = fs::current_path()] { fs::current_path(here); });
  fs::current_path(scratch / ".");
  work();
}

NamedTensors arrays_in(const Path& file) {
  return detail::parse_safetensors(detail::read_file(file)).tensors;
}

}  // namespace

TEST_CASE("runs of release c39308a open whole, and resume to that release's own results") {
  const std::string name = GENERATE("table", "mlp", "potts", "dbm", "ssrbm", "conv-net", "rbm");
  CAPTURE(name);
  among_released_files([&] {
    const auto folder = "runs/" + name, file = folder + "/model.safetensors";
    save_model("again.safetensors", load_model(folder));
    const auto again = arrays_in("again.safetensors");
    for (const auto& [key, array] : arrays_in(file)) CHECK(again.at(key).to(array.dtype()).equal(array));

    const auto resumed = run({"train", "--config", name + ".toml", "--epochs", "4", "--threads", "1", "--out",
                              folder, "--resume"});
    CHECK_THAT(resumed.ok().err, ContainsSubstring("resuming at step"));
    const auto expected = arrays_in("continued/" + name + ".safetensors");
    for (const auto& [key, array] : detail::named_state(*load_model(folder).model)) {
      CAPTURE(key);
      // Processors round differently, and Adam magnifies that where a gradient is nearly zero.
      CHECK(absolute_error(array, expected.at(key)) < 1e-5);
    }
  });
}

TEST_CASE("a table's model of release c39308a gives that release's free energies") {
  among_released_files([] {
    run({"novelty", "--params", "runs/table", "--data", "mixed.csv", "--out", "now.csv"}).ok();
    const auto whole = ~load_data("mixed.csv", {.text = true}).values.isnan().any(1);
    CHECK(absolute_error(load_data("now.csv").values.index({whole}),
                         load_data("table-free-energies.csv").values.index({whole})) < 1e-9);
  });
}

TEST_CASE("a half-finished sweep of release c39308a resumes") {
  among_released_files([] {
    const auto* cell = "sweep/cells/objective=pl,seed=0/checkpoint.safetensors";
    const auto finished = detail::read_file(cell);
    CHECK(run({"sweep", "sweep.toml", "--out", "sweep", "--json"}).json()["cells"].size() == 2);
    CHECK(detail::read_file(cell) == finished);
    const ReadOptions numbers{.drop_columns = {"objective", "state", "seconds", "folder", "test loglik"}};
    CHECK(absolute_error(load_data("sweep/cells.csv", numbers).values,
                         load_data("sweep-cells.csv", numbers).values) < 1e-6);
  });
}

}  // namespace harmonium::test
