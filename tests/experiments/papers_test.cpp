#include <numbers>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Runs an experiment's quick form twice. The second time must train nothing, and give the same tables, whose
/// rows are returned together.
Dataset quick_table(const std::string& program, const Words& flags, const Words& tables,
                    const Words& text_columns) {
  const Scratch scratch;
  const auto words = Words{"--quick", "--out", scratch / "out"} + flags;
  Process(words, {}, program).wait().ok();
  std::map<std::string, std::string> first;
  for (const auto& table : tables) {
    const auto file = scratch / ("out/report-files/" + table + ".csv");
    first[file] = detail::read_file(file);
  }
  CHECK_THAT(Process(words, {}, program).wait().ok().err, !ContainsSubstring("[1 of"));
  std::vector<Tensor> parts;
  for (const auto& [file, text] : first) {
    CHECK(detail::read_file(file) == text);
    parts.push_back(
        load_data(file, {.drop_columns = text_columns, .separator = ",", .header = "yes"}).values);
  }
  return torch::cat(parts);
}

}  // namespace

TEST_CASE("the quick form of Marlin's experiments runs, and its two annealings agree") {
  const auto table =
      quick_table("harmonium-marlin", {"--only", "nine-bits,20news,mnist-tuned,mnist-rm-tuned,time"},
                  {"20news"}, {"method"});
  REQUIRE(table.rows() == 4);
  // Models this close to their start are near 36 fair bits.
  for (const int64_t column : {2, 4})
    CHECK((table.values.select(1, column) + 36 * std::log(2)).abs().max().item<double>() < 1);
}

TEST_CASE("the quick form of Swersky's experiments runs, and pooled features tell stripes apart") {
  const auto table = quick_table("harmonium-swersky", {}, {"estimators", "controls"}, {"method"});
  REQUIRE(table.rows() == 10);
  CHECK(table.values.select(1, 1).min().item<double>() >
        50 + 4.5 * 5);  // Guessing has a standard error of 5.
}

TEST_CASE("the quick form of the open questions runs, and its likelihoods fit its sm losses") {
  const auto table = quick_table("harmonium-open-questions", {}, {"grbm"}, {"objective"});
  REQUIRE(table.rows() == 2);
  // Both models stay near their start, a Gaussian of variance ¼ in six dimensions. Its sm loss is
  // 8‖v‖² − 24, and its log-likelihood 3·log(2/π) − 2‖v‖².
  const auto expected = 3 * std::log(2 / std::numbers::pi) - (table.values.select(1, 3) + 24) / 4;
  CHECK((table.values.select(1, 0) - expected).abs().max().item<double>() < 1);
}

}  // namespace harmonium::test
