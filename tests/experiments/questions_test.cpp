#include <fmt/format.h>

#include <harmonium/questions.hpp>
#include <random>

#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"
#include "util/text.hpp"

namespace harmonium::test {
namespace {

/// As a German spreadsheet saves it. A kind decides the weight, to within noise of deviation 1, and the flag.
std::string survey(int rows, bool holes, uint64_t seed = 0) {
  const std::array kinds{"=cmd", "\"a; \"\"b\"\"\"", "Käse"};
  std::mt19937_64 random(seed);
  std::normal_distribution noise;
  std::string text = "\uFEFFid;kind;weight;flag;legs\r\n";
  for (int row = 0; row < rows; ++row) {
    const auto kind = random() % 3;
    auto weight = fmt::format("{:.2f}", 10 * static_cast<double>(kind) + noise(random));
    std::ranges::replace(weight, '.', ',');
    std::array<std::string, 4> cells{kinds.at(kind), weight, kind == 0 ? "TRUE" : "FALSE",
                                     std::to_string(random() % 4)};
    if (holes && row % 2 == 0) cells.at(row / 2 % 4) = std::array{"", "NA", "?", "\"\"", "NaN"}.at(row % 5);
    text += fmt::format("row {};{}\r\n", row, fmt::join(cells, ";"));
  }
  return text;
}

Words table_run(const std::string& data, const std::string& out, int epochs) {
  return {"train",
          "--model",
          "table",
          "--hidden",
          "16",
          "--data",
          data,
          "--out",
          out,
          "--epochs",
          std::to_string(epochs)};
}

}  // namespace

TEST_CASE("a table is learned, filled in, predicted, sampled and reported as it is") {
  const Scratch scratch;
  const auto text = survey(400, true), data = scratch.write("survey.csv", text), out = scratch / "run";
  const auto words =
      GENERATE(true, false) ? table_run(data, out, 150) + Words{"--bins", "16"} : table_run(data, out, 10);
  CHECK_THAT(run(words).ok().err, ContainsSubstring("('id') looks like an identifier") &&
                                      ContainsSubstring("kind: category (=cmd, Käse, a; \"b\")") &&
                                      ContainsSubstring("legs: number") &&
                                      ContainsSubstring("200 cells are missing"));
  const auto ask = [&](const std::string& command, const std::string& file, const Words& more) {
    return run(Words{command, "--params", out, "--data", file, "--json"} + more);
  };

  CHECK(ask("impute", data, {"--out", scratch / "filled.csv"}).json()["filled"] == 200);
  const auto filled = detail::read_file(scratch / "filled.csv"), whole = survey(400, false);
  const auto lines = detail::split(filled, '\n'), true_lines = detail::split(whole, '\n');
  REQUIRE(lines.size() == true_lines.size());
  for (size_t line = 0; line < lines.size(); ++line) {
    const bool number_was_missing = line % 4 == 3;
    if (!number_was_missing) CHECK(lines[line] == true_lines[line]);
  }
  const auto numbers = [](const std::string& file) { return load_data(file, {.text = true}).values; };
  const auto errors = numbers(scratch / "filled.csv") - numbers(scratch.write("whole.csv", whole));
  CHECK(errors.select(1, 2).square().sum().item<double>() / 50 <
        2.5);  // 1 at best, and 68 for the column's mean
  CHECK(errors.select(1, 4).equal(errors.select(1, 4).round()));

  ask("impute", data, {"--out", scratch / "draws.csv", "--draws", "3"}).ok();
  const auto draws = load_data(scratch / "draws.csv", {.text = true});
  CHECK(draws.column_names.back() == "draw");
  CHECK(draws.values.isfinite().all().item<bool>());
  CHECK(!draws.values.select(1, 2).view({3, 400}).diff(1, 0).eq(0).all().item<bool>());

  const auto fresh = scratch.write("fresh.csv", survey(600, false, 1));
  CHECK(ask("predict", fresh, {"--target", "kind"}).json()["error"] < 0.01);
  const double coverage = ask("predict", fresh, {"--target", "weight"}).json()["coverage"];
  CHECK(std::abs(coverage - 0.9) < 4.5 * std::sqrt(0.09 / 600 + 0.09 / 350));
  const auto other = scratch.write("other.csv", "legs,flag,weight\n1,FALSE,20.1\n");
  CHECK(ask("predict", other, {"--target", "kind"}).json()["predictions"][0][0] == "Käse");
  CHECK_THAT(
      ask("predict", scratch.write("new.csv", "legs,flag,kind\n1,FALSE,Brot\n"), {"--target", "weight"}).err,
      ContainsSubstring("category \"Brot\""));

  const auto given = scratch.write("given.csv", "kind,weight,flag,legs\n,,,\nNA,0.25,NA,NA\n");
  run({"sample", "--params", out, "--given", given, "--count", "20", "--out", scratch / "samples.csv"}).ok();
  CHECK_THAT(detail::read_file(scratch / "samples.csv"),
             ContainsSubstring("kind,weight,flag,legs\n") && ContainsSubstring("\n\"'=cmd\",0.25,TRUE,"));
  CHECK(ask("encode", scratch / "samples.csv", {"--out", scratch / "codes.csv"}).json()["rows"] == 40);
  CHECK(ask("reconstruct", scratch / "samples.csv", {"--out", scratch / "back.csv"}).json()["rows"] == 40);
  CHECK(ask("decode", scratch / "codes.csv", {"--out", scratch / "decoded.csv"}).json()["rows"] == 40);
  CHECK(absolute_error(numbers(scratch / "back.csv"), numbers(scratch / "decoded.csv")) < 0.011);
  ask("novelty", data, {"--out", scratch / "scores.csv"}).ok();
  CHECK(load_data(scratch / "scores.csv").rows() == 400);

  run({"report", out, "--out", scratch / "report.html", "--skip", "loglik", "--steps", "20"}).ok();
  CHECK_THAT(detail::read_file(scratch / "report.html"),
             ContainsSubstring("share of rows") && ContainsSubstring("Käse"));
}

TEST_CASE("a run with holes resumes to the same bits") {
  const Scratch scratch;
  const auto data = scratch.write("survey.csv", survey(120, true));
  const bool binned = GENERATE(true, false);
  const auto more = Words{"--validation", "0.2", "--target", "kind", "--kinds", "legs=category", "--resume"} +
                    (binned ? Words{"--bins", "8"} : Words{});
  const auto* weights = binned ? "W" : "root";
  CHECK_THAT(run(table_run(data, scratch / "whole", 6) + more).ok().err,
             ContainsSubstring("legs: category (0, 1, 2, 3)"));
  for (const int epochs : {2, 6}) run(table_run(data, scratch / "parts", epochs) + more).ok();
  CHECK(parameter(*load_model(scratch / "whole").model, weights)
            .equal(parameter(*load_model(scratch / "parts").model, weights)));
}

TEST_CASE("a table of words alone is read, and a damaged number is named") {
  const Scratch scratch;
  const auto words = load_data(
      scratch.write("words.csv", "home town,pet\nNew York,cat\nSan Jose,NA\nNew York,dog\n"), {.text = true});
  CHECK(words.column_names == Words{"home town", "pet"});
  CHECK(words.column_words.at(0) == Words{"New York", "San Jose"});
  CHECK(load_data(scratch.write("bare.csv", "a,x\nb,y\na,x\n"), {.text = true}).rows() == 3);
  CHECK_THAT(run(table_run(scratch.write("bad.csv", "x,y\n1,a\n2,b\n3O,a\n4,b\n"), scratch / "run", 1)).err,
             ContainsSubstring("\"3O\"") && ContainsSubstring("--kinds x=category"));
}

TEST_CASE("class-rbm takes the labels, and predicts them") {
  const Scratch scratch;
  std::string text = "a,b,c,parity\n";
  for (int row = 0; row < 200; ++row)
    text += fmt::format("{},{},{},{}\n", row % 2, row / 2 % 2, row / 4 % 2,
                        row % 2 == row / 2 % 2 ? "even" : "odd");
  run({"train", "--model", "class-rbm", "--hidden", "16", "--data", scratch.write("xor.csv", text),
       "--labels", "parity", "--epochs", "200", "--lr", "0.05", "--out", scratch / "run"})
      .ok();
  const auto known =
      predict({.model = {.params = scratch / "run"}, .data = {.source = scratch / "xor.csv"}}, "");
  CHECK(known.scores.at("error") == 0);
  CHECK(known.table.header == Words{"parity", "p(even)", "p(odd)"});
  const auto unknown = predict(
      {.model = {.params = scratch / "run"}, .data = {.source = scratch.write("new.csv", "c,b,a\n0,0,1\n")}},
      "parity");
  CHECK(readable(unknown.table.rows.at(0).at(0)) == "odd");
}

TEST_CASE("conditional-rbm learns a series from its lags, and continues it") {
  const Scratch scratch;
  std::mt19937_64 random(0);
  std::normal_distribution noise;
  std::string text = "level\n";
  double now = 0, before = 0;
  for (int step = 0; step < 2000; ++step) {
    before = std::exchange(now, 1.5 * now - 0.8 * before + noise(random));
    text += fmt::format("{:.3f}\n", 100 + now);
  }
  const auto data = scratch.write("series.csv", text), out = scratch / "run";
  run({"train", "--model", "conditional-rbm", "--hidden", "4", "--lags", "2", "--data", data, "--epochs",
       "20", "--out", out})
      .ok();
  const auto scores = predict({.model = {.params = out}, .data = {.source = data}}, "level").scores;
  CHECK(std::abs(scores.at("rmse") - 1) < 4.5 / std::sqrt(2 * 2000));
  CHECK(std::abs(scores.at("coverage") - 0.9) < 4.5 * std::sqrt(0.09 / 2000));

  run({"sample", "--params", out, "--data", data, "--count", "400", "--steps", "30", "--out",
       scratch / "next.csv"})
      .ok();
  const auto next = load_data(scratch / "next.csv").values.squeeze(1) - 100;
  const auto innovations = next.slice(0, 2) - 1.5 * next.slice(0, 1, -1) + 0.8 * next.slice(0, 0, -2);
  CHECK(std::abs(innovations.std().item<double>() - 1) < 4.5 * std::sqrt(0.5 / 400 + 0.5 / 2000));
}

}  // namespace harmonium::test
