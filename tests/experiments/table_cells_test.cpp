// A table's cells: how they are typed and spelled, and which of them a model may keep.
#include <fmt/format.h>

#include "files/bytes.hpp"
#include "files/safetensors.hpp"
#include "support/tables.hpp"
#include "util/text.hpp"

namespace harmonium::test {
namespace {

/// Whether each line after the header matches.
void check_lines(const std::string& text, const std::string& pattern) {
  const auto lines = detail::split(detail::trim(text), '\n');
  REQUIRE(lines.size() > 1);
  for (size_t i = 1; i < lines.size(); ++i)
    REQUIRE_THAT(std::string(lines[i]), Catch::Matchers::Matches(pattern));
}

const Words binned{"--bins", "6", "--hidden", "4", "--epochs", "3"};

}  // namespace

TEST_CASE("imputed and sampled cells are values that their columns can take, spelled as they are") {
  Dice dice;
  const TrainedTable table(
      "zip,grade,stamp,price,share,income,day,seen,weight,size", 200,
      [&](int row) {
        const int grade = dice.below(4);
        Words cells{std::array{"02139", "00501", "10001"}.at(dice.below(3)),
                    std::to_string(1 + grade),
                    std::to_string(1'700'000'000'000 + dice.below(1000)),
                    fmt::format("\"${},{}00\"", 3 + grade, dice.below(10)),
                    fmt::format("{}%", 1 + dice.below(60)),
                    fmt::format("{} {}00", 3 + dice.below(5), dice.below(10)),
                    fmt::format("2024-03-{:02}", 5 + dice.below(20)),
                    grade > 1 ? "TRUE" : "FALSE",
                    fmt::format("{:.2f}", dice.normal(70, 9)),
                    std::array{"small", "medium", "large", "large"}.at(grade)};
        cells.at(row % 10) = "";
        return fmt::format("{}", fmt::join(cells, ","));
      },
      Words{"--kinds", "size=small<medium<large"} + GENERATE(Words{}, binned));
  CHECK_THAT(table.messages,
             ContainsSubstring("day: date") && ContainsSubstring("size: ordered (small, medium, large)") &&
                 ContainsSubstring("grade: number, whole") && ContainsSubstring("zip: category"));
  const std::string
      before =
          R"((02139|00501|10001),[1-4],1(70000000|69999999)\d{4},("\$\d,\d00"|\$\d00),\d+%,(\d+ )?\d00,2024-0[2-4]-\d\d,(TRUE|FALSE),)",
      after = ",(small|medium|large)";
  check_lines(table.written("impute"), before + R"(\d+\.\d\d)" + after);
  check_lines(table.written("impute", {"--draws", "2"}), before + R"(\d+\.\d\d)" + after + ",[12]");
  check_lines(table.written("sample", {"--steps", "20"}), before + R"(\d+(\.\d\d?)?)" + after);
  check_lines(table.written("predict", {"--target", "day"}),
              R"(2024-03-\d\d,2024-0[23]-\d\d,2024-0[34]-\d\d)");
}

TEST_CASE("a date that can be read in two ways is refused until --kinds says which") {
  const Scratch scratch;
  std::string text = "day,x\n";
  for (int row = 0; row < 30; ++row)
    text += fmt::format("{:02}/{:02}/2024,{}.5\n", 1 + row % 12, 1 + row % 5, row % 7);
  const Words words{"train", "--model",      "table", "--data", scratch.write("days.csv", text),
                    "--out", scratch / "run"};
  CHECK_THAT(run(words).err, ContainsSubstring("--kinds day=dmy"));
  CHECK_THAT(run(words + Words{"--kinds", "day=dmy"}).ok().err, ContainsSubstring("day: date"));
}

TEST_CASE("a word that is spelled like a hole comes back unchanged") {
  const TrainedTable table("\"region\",\"sales\"", 60, [](int row) {
    return fmt::format("\"{}\",{}", std::array{"EU", "NA", "AS"}.at(row % 3),
                       row % 7 == 0 ? "NA" : std::to_string(row * row));
  });
  const auto regions = [](const Dataset& rows) { return rows.column_words.at(0); };
  CHECK(table.answer("impute").values.select(1, 0).equal(
      load_data(table.file, {.text = true}).values.select(1, 0)));
  CHECK(regions(table.answer("sample")) == Words{"AS", "EU", "NA"});
}

TEST_CASE("a model and its report hold no identifier, and no value of only a few rows") {
  Dice dice;
  const int visits = GENERATE(2, 8);
  const TrainedTable table(
      "who,contact,number,diagnosis,weight,secret", 240,
      [&](int row) {
        const int person = row / visits;
        return fmt::format("person-{0:03},p{0}@example.org,{1},{2},{3:.3f},Kirschwasser", person,
                           104'729'311 + 7'654'321 * (person * 37 % 113),
                           row < 4        ? "Zellweger"
                           : row == 9     ? ""
                           : row % 2 == 0 ? "flu"
                                          : "none",
                           row == 5   ? 171.137
                           : row == 6 ? 12.913
                                      : dice.normal(70, 9));
      },
      Words{"--drop-columns", "secret", "--validation", "none"} + GENERATE(Words{}, binned));
  CHECK(load_model(table.folder).preprocessing.column_names() == Words{"diagnosis", "weight"});
  run({"report", table.folder, "--out", table.folder + "/report.html", "--steps", "20"}).ok();
  const auto weights = load_data(table.file, {.text = true}).values.select(1, 4);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(table.folder)) {
    if (!entry.is_regular_file()) continue;
    CAPTURE(entry.path());
    const auto bytes = detail::read_file(entry);
    for (const auto* planted :
         {"person-0", "example.org", "104729311", "Zellweger", "Kirschwasser", "171.137", "12.913"})
      CHECK(bytes.find(planted) == std::string::npos);
    if (entry.path().extension() != ".safetensors") continue;
    for (const auto& [name, array] : detail::parse_safetensors(bytes).tensors)
      CHECK(
          (!array.is_floating_point() || !torch::isin(array, weights.to(array.dtype())).any().item<bool>()));
  }
  const auto filled = table.written("impute");
  CHECK_THAT(filled,
             ContainsSubstring("Zellweger") && !ContainsSubstring(",,") && !ContainsSubstring("(rare)"));
  CHECK(table.answer("sample", {"--count", "500", "--steps", "20"}).column_words.at(0) ==
        Words{"flu", "none"});
}

TEST_CASE("predict says when it scores the training rows") {
  const TrainedTable table(
      "x,y", 60, [](int row) { return fmt::format("{}.5,{}", row * row % 41, row % 3 == 0 ? "a" : "b"); });
  const auto own = table.ask("predict", {"--target", "y", "--json"});
  CHECK(own.json()["training_rows"] == true);
  CHECK_THAT(own.err, ContainsSubstring("training rows"));
  const auto other = table.scratch.write("other.csv", "x,y\n3.5,a\n");
  CHECK(table.ask("predict", {"--target", "y", "--json", "--data", other}).json()["training_rows"] == false);
}

TEST_CASE("no command writes over an input, nor over the files of the run that it reads") {
  const TrainedTable table("x,y", 30,
                           [](int row) { return fmt::format("{}.5,{}", row * row % 41, row % 7); });
  for (const auto& file : {table.file, table.folder + "/metrics.csv"}) {
    const auto before = detail::read_file(file);
    CHECK_THAT(run({"sample", "--params", table.folder, "--out", file}).err,
               ContainsSubstring("choose another name"));
    CHECK_THAT(run({"sample", "--params", table.folder + "/model.safetensors", "--out", file}).err,
               ContainsSubstring("choose another name"));
    CHECK(detail::read_file(file) == before);
  }
  CHECK_THAT(run({"train", "--model", "grbm", "--data", table.folder + "/metrics.csv", "--out", table.folder,
                  "--overwrite"})
                 .err,
             ContainsSubstring("both read and written"));
}

TEST_CASE("two cases of a word get a warning") {
  const TrainedTable table(
      "city,x", 30, [](int row) { return fmt::format("{},{}.5", row % 2 == 0 ? "Zürich" : "ZÜRICH", row); });
  CHECK_THAT(table.messages, ContainsSubstring("respell one"));
}

}  // namespace harmonium::test
