// Rows that stay on disk.
#include "data/load.hpp"
#include "data/npy_rows.hpp"
#include "files/npy.hpp"
#include "harmonium/runs.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "training/windows.hpp"

namespace harmonium::test {
namespace {

using detail::read_file;

/// More rows than a window holds. The first column is the row's number, as a share of them all.
constexpr int64_t many = 600'001;

Tensor numbered_rows() {
  return torch::stack(
      {torch::arange(many, torch::kDouble) / many, torch::randn({many}, make_generator(0), torch::kDouble)},
      1);
}

Tensor numbers_of(const Tensor& rows) { return (rows.select(1, 0) * many).round().to(torch::kLong); }

}  // namespace

TEST_CASE("a permutation without a table takes every index once") {
  for (const int64_t size : {1, 2, 3, 16, 17, 1000}) {
    std::set<int64_t> places;
    for (int64_t i = 0; i < size; ++i) places.insert(detail::permuted(i, size, 7));
    CHECK((std::ssize(places) == size && *places.begin() == 0 && *places.rbegin() == size - 1));
  }
}

TEST_CASE("an epoch of a stream has each training row once, in a new order, and no held-out row") {
  const Scratch scratch;
  const auto splits = read_splits(
      {.source = scratch.save("rows.npy", numbered_rows()), .validation = "0.01", .stream = "yes"});
  REQUIRE(splits.validation.rows() == 6000);
  const auto model = make_model("grbm", {{"columns", 2}, {"hidden", 1}});
  model->to(torch::kDouble);
  const detail::VisibleData sample(*model, splits.training);
  constexpr int64_t batches = 594;
  detail::Windows windows(splits.training, batches, 0);
  std::vector<Tensor> epochs;
  for (int64_t step = 0; step < 2 * batches;) {
    std::vector<Tensor> parts;
    for (const auto end = step + batches; step < end; step += windows.at(step).batches) {
      const auto rows = windows.rows_of(windows.at(step), sample);
      parts.push_back(numbers_of(rows.batch(0, rows.rows()).values));
      // The file is sorted, and a window draws some 190 blocks from all over it.
      CHECK(std::abs(parts.back().to(torch::kDouble).mean().item<double>() / many - 0.5) <
            4 / std::sqrt(12 * 190));
    }
    CHECK(parts.size() == 3);
    epochs.push_back(torch::cat(parts));
    CHECK(std::get<0>(torch::cat({epochs.back(), numbers_of(splits.validation.values)}).sort())
              .equal(torch::arange(many)));
  }
  CHECK(!epochs[0].equal(epochs[1]));
}

TEST_CASE("a folder of files in any layout gives the rows of one file") {
  const Scratch scratch;
  const auto rows = torch::randint(100, {1000, 2, 3}, make_generator(0), torch::kFloat);
  scratch.save("folder/a.npy", rows.slice(0, 0, 300).to(torch::kByte));
  scratch.save("folder/b.npy", rows.slice(0, 0, 0));
  auto column_major = detail::format_npy(rows.slice(0, 300).permute({2, 1, 0}));
  const std::string_view before = "False, 'shape': (3, 2, 700)";
  scratch.write("folder/more/c.npy", column_major.replace(column_major.find(before), before.size(),
                                                          "True,  'shape': (700, 2, 3)"));
  scratch.write("folder/._a.npy", "left by macOS");
  CHECK(load_data(scratch / "folder").values.equal(rows.flatten(1)));
  const auto read = [](const std::string& source) {
    return detail::stream_data(source, {.drop_columns = {"1"}}, 0).stream->read(5, 100, 800).values;
  };
  CHECK(read(scratch / "folder").equal(read(scratch.save("one.npy", rows))));
  CHECK(read(scratch / "folder").size(1) == 5);

  scratch.save("folder/labels.npy", torch::zeros({1000}));
  CHECK_THROWS_WITH(load_data(scratch / "folder"), ContainsSubstring("labels.npy have the shape [1]"));
  CHECK_THROWS_WITH(
      detail::stream_data(scratch.write("short.npy", read_file(scratch / "one.npy").substr(0, 999)), {}, 0),
      ContainsSubstring("cut off"));
  CHECK_THROWS_WITH(detail::stream_data(scratch / "one.npy", {.weights = "0"}, 0),
                    ContainsSubstring("--weights needs them all"));
}

TEST_CASE("whitening and patches see all the rows of a stream") {
  const Scratch scratch;
  const auto rows = numbered_rows();
  const auto data = detail::stream_data(scratch.save("rows.npy", rows), {}, 0);
  const auto white = Preprocessing::fit(data, {.whiten = "zca"}).apply(rows).values;
  CHECK(torch::allclose(white.t().mm(white) / many, torch::eye(2, torch::kDouble), 0, 1e-9));

  const auto pictures = detail::stream_data(
      scratch.save("pictures.npy", rows.select(1, 0).view({-1, 1, 1}).expand({-1, 2, 2})), {}, 0);
  const auto patches = Preprocessing::fit(pictures, {.patches = 1, .patch_count = 3000}).apply(pictures);
  CHECK((patches.rows() == 3000 && !patches.stream));
  CHECK(!torch::isin(numbers_of(patches.values), pictures.source_rows).all().item<bool>());
}

TEST_CASE("a streamed run resumes to the bit from the middle of a window") {
  const Scratch scratch;
  auto rows = numbered_rows().to(torch::kFloat);
  rows.index_put_({torch::indexing::Slice(0, many, 50'000), 1}, NAN);
  RunSpec spec{.model = {.name = "grbm", .options = {{"hidden", 2}}},
               .objective = "dsm",
               .data = {.source = scratch.save("rows.npy", rows),
                        .preprocessing = {.dequantise = true, .standardise = true},
                        .validation = "0.001",
                        .stream = "yes"},
               .training = {.epochs = 2, .batch = 20'000},
               .out = scratch / "whole",
               .resume = true};
  CHECK(train_run(spec).steps == 60);
  CHECK(read_settings(spec.out).at("rows") == std::to_string(many - 600));

  spec.out = scratch / "resumed";
  int steps = 0;
  CHECK(!train_run(spec, {.should_stop = [&] { return ++steps == 44; }}).finished);
  spec.data.stream.clear();  // The run remembers it.
  CHECK(train_run(spec).finished);
  CHECK((read_file(scratch / "resumed/model.safetensors") == read_file(scratch / "whole/model.safetensors")));

  rows[many / 2][1] = 0.25;
  scratch.save("rows.npy", rows);
  CHECK_THROWS_WITH(train_run(spec), ContainsSubstring("data checksum"));
  rows[1234][0] = INFINITY;
  scratch.save("rows.npy", rows);
  spec.data.stream = "yes";
  spec.out = scratch / "infinite";
  CHECK_THROWS_WITH(train_run(spec), ContainsSubstring("row 1234, column 0"));
}

}  // namespace harmonium::test
