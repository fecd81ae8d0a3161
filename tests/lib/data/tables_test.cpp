#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

using namespace std::string_literals;

Dataset read(const std::string& text, const ReadOptions& options = {}) {
  return load_data(Scratch().write("table.csv", text), options);
}

std::string utf16(const std::string& ascii) {
  std::string wide = "\xFF\xFE";
  for (const char letter : ascii) wide += {letter, '\0'};
  return wide;
}

}  // namespace

TEST_CASE("tables saved in the ordinary ways give the same numbers") {
  const auto text = GENERATE(
      as<std::string>(), "1.5,-2,30\n0.25,4,-6\n", "1.5,-2,30\n0.25,4,-6",
      "a,b,c\r\n1.5,-2,30\r\n0.25,4,-6\r\n", "1.5,-2,30\r0.25,4,-6\r",
      "\xEF\xBB\xBF"
      "1.5,-2,30\n0.25,4,-6\n",
      "a;b;c\n1,5;-2;30\n0,25;4;-6\n", "1,5;-2;30\n0,25;4;-6\n", "1.5\t-2\t30\n0.25\t4\t-6\n",
      "   1.5e+00  -2   30 \n  2.5E-01\t4 -6\n", "1,5 -2 30\n0,25 4 -6\n", "1.5, -2, +30\n.25, 4., -6\n",
      "1.5|-2|30\n0.25|4|-6\n", "\"a,1\",\"b\"\"\",\"c\nd\"\n\"1.5\",\"-2\",\"30\"\n\"0.25\",\"4\",\"-6\"\n",
      "\"1,5\",-2,30\n\"0,25\",4,-6\n", "\n1.5,-2,30\n\n,,\n0.25,4,-6\n,,\n",
      "Results of 3 May\n\na,b,c\n1.5,-2,30\n0.25,4,-6\n", "Results,,\n,,\na,b,c\n1.5,-2,30\n0.25,4,-6\n",
      "# a b c\n1.5 -2 30\n0.25 4 -6\n", "sep=;\na;b;c\n1.5;-2;30\n0.25;4;-6\n",
      "a,b,c,\n1.5,-2,30,\n0.25,4,-6,\n", ",a,b,c\n0,1.5,-2,30\n1,0.25,4,-6\n",
      ",0,1,2\n0,1.5,-2,30\n1,0.25,4,-6\n", "0,1,2\n1.5,-2.0,30.0\n0.25,4.0,-6.0\n",
      "\"\",\"a\",\"b\",\"c\"\n\"x\",1.5,-2,30\n\"y\",0.25,4,-6\n",
      "\"a\" \"b\" \"c\"\n\"1\" 1.5 -2 30\n\"2\" 0.25 4 -6\n", "gr\xF6\xDF,b,c\n1.5,-2,30\n0.25,4,-6\n",
      "1.5,\u22122,30\u00A0\n0.25,4,\u22126\n", "a,b,c\nm,s,kg\n1.5,-2,30\n0.25,4,-6\n",
      utf16("a\tb\tc\r\n1.5\t-2\t30\r\n0.25\t4\t-6\r\n"));
  CAPTURE(text);
  CHECK(read(text).values.equal(torch::tensor({{1.5, -2.0, 30.0}, {0.25, 4.0, -6.0}}, torch::kDouble)));
}

TEST_CASE("a table's names and numbers survive every encoding") {
  const auto encoded = [](const std::u32string& text, size_t bytes, bool big_endian) {
    std::string result;
    for (const auto letter : text) {
      for (size_t i = 0; i < bytes; ++i)
        result += static_cast<char>(letter >> (8 * (big_endian ? bytes - 1 - i : i)));
    }
    return result;
  };
  const std::u32string text = U"id,größe\n1.5,2\n";
  std::vector files{"id,größe\n1.5,2\n"s, encoded(text, 1, false)};
  for (const bool big_endian : {false, true})
    files.insert(files.end(),
                 {encoded(U"\uFEFF" + text, 2, big_endian), encoded(U"\uFEFF" + text, 4, big_endian)});
  for (const auto& bytes : files) {
    CAPTURE(bytes);
    const auto data = read(bytes);
    CHECK(data.column_names == Words{"id", "größe"});
    CHECK(data.values.equal(torch::tensor({{1.5, 2.0}}, torch::kDouble)));
  }
  CHECK(read("\x80,\x81\n1.5,2\n").column_names == Words{"€", "\u0081"});
  CHECK_THROWS_WITH(read(encoded(U"7\n", 2, false)), ContainsSubstring("byte-order mark"));
  // The only character beyond ASCII may come late.
  std::string rows;
  while (rows.size() < 300'000) rows += "1.5,a\n";
  for (const auto* letter : {"é", "\xE9"})
    CHECK(read(rows + "2," + letter + "\n", {.labels = "1"}).label_names == Words{"a", "é"});
}

TEST_CASE("a table that could be misread is refused with its cause") {
  const auto [text, cause] =
      GENERATE(table<std::string, std::string>({{"1,2,3\n4,5\n6,7,8\n", "line 2 has 2 cells"},
                                                {"1,2,3\n4,x,6\n7,8,9\n", "line 2, cell 2"},
                                                {"1,x,3\n4,5,6\n7,8,9\n", "--header yes"},
                                                {"a,b\n1.5,2\n3,4\nTotal,6\n", "line 4"},
                                                {"0,1,2\n3,4,5\n", "--header no"},
                                                {"a;b\n1,234;5\n6;7\n", "--decimal"},
                                                {"a;b\n1.234;5\n6;7\n", "--decimal"},
                                                {"1.5;2,5\n3;4\n", "both points"},
                                                {"x\n1,5\n2,25\n", "--decimal"},
                                                {"1,05\n2,5\n", "--decimal"},
                                                {"a,kind\n1,cat\n2,dog\n", "--labels 1"},
                                                {"a,b\n1,50%\n2,25%\n", "column 1 ('b')"},
                                                {"1,2\n#DIV/0!,3\n4,5\n", "line 2"},
                                                {"just words\n", "no numbers"},
                                                {"", "empty"},
                                                {"\x01\x00\x00\x07zz"s, "not a text table"}}));
  CAPTURE(text);
  CHECK_THROWS_WITH(read(text), ContainsSubstring(cause) && ContainsSubstring("table.csv"));
}

TEST_CASE("options settle what a table leaves open") {
  CHECK(read("a;b\n1,234;5\n", {.decimal = ","}).values[0][0].item<double>() == 1.234);
  CHECK(read("a;b\n1,234.5;5\n", {.decimal = "."}).values[0][0].item<double>() == 1234.5);
  CHECK(read("1,05\n2,5\n", {.decimal = ","}).values.sizes() == c10::IntArrayRef{2, 1});
  CHECK(read("0,1,2\n3,4,5\n", {.header = "no"}).rows() == 2);
  CHECK(read("2019,2020,2021\n3,4,5\n", {.header = "yes"}).rows() == 1);
  CHECK(read("2 3\n1,2,3\n4,5,6\n", {.skip_lines = 1}).rows() == 2);
}

TEST_CASE("columns can be labels, weights or left out") {
  const auto data = read("id,x,kind,w,ok\n7,0.5,dog,2,TRUE\n3,1.5,cat,1,FALSE\n",
                         {.labels = "kind", .weights = "-2", .drop_columns = {"id"}});
  CHECK(data.values.equal(torch::tensor({{0.5, 1.0}, {1.5, 0.0}}, torch::kDouble)));
  CHECK(data.column_names == Words{"x", "ok"});
  CHECK(data.labels.equal(torch::tensor({1, 0}, torch::kDouble)));
  CHECK(data.weights.equal(torch::tensor({2, 1}, torch::kDouble)));
  CHECK(read("1,2,3\n4,5,6\n", {.transpose = true})
            .values.equal(torch::tensor({{1, 4}, {2, 5}, {3, 6}}, torch::kDouble)));
}

TEST_CASE("an empty cell is refused by row and column, or its row is dropped") {
  const std::string text = "a,b\n1,0\n0,\nNA,1\n1,1\n";
  CHECK_THROWS_WITH(to_batch(*small_model("grbm", {{"columns", 2}}), read(text)),
                    ContainsSubstring("row 1, column 1 ('b')") && ContainsSubstring("--drop-missing"));
  CHECK(read(text, {.drop_missing = true}).rows() == 2);
}

}  // namespace harmonium::test
