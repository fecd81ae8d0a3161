#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

Dataset table_of(const std::string& text, const ReadOptions& options = {}) {
  return load_data(Scratch().write("table.csv", text), options);
}

std::string warnings_of(const std::string& text, const Words& flags = {}) {
  return run(Words{"data", Scratch().write("table.csv", text)} + flags).ok().err;
}

}  // namespace

TEST_CASE("a row that begins with # is kept, and NumPy's header names the columns") {
  const std::string rows = "a,1,1\n#3,0,1\n# a note, 2\nb,1,0\n";
  CHECK(table_of(rows, {.labels = "0"}).label_names == Words{"#3", "a", "b"});
  CHECK(table_of(rows, {.labels = "0", .reader = 1}).rows() == 2);
  CHECK(table_of("# a,b\n1.5,2\n3,4\n").column_names == Words{"a", "b"});
}

TEST_CASE("None is a label, and a quoted empty cell is missing") {
  CHECK(table_of("x,y\n1,None\n2,Some\n", {.labels = "y"}).label_names == Words{"None", "Some"});
  CHECK(table_of("x,y\n1,None\n2,3\n").values[0][1].isnan().item<bool>());
  CHECK(table_of("x\n1.5\n\"\"\n3\n\"\"\n")
            .values.isnan()
            .flatten()
            .equal(torch::tensor({false, true, false, true})));
}

TEST_CASE("a mark that could be a hole or a value is refused until --missing settles it") {
  const auto holes = [](const std::string& text, const std::string& missing = "") {
    return table_of(text, {.text = true, .missing = missing}).values.isnan().sum().item<int64_t>();
  };
  const std::string regions = "region,sales\nEU,1.5\nNA,2\nAPAC,\n", dotted = "a,b\n1.5,.\n2,3\n";
  CHECK_THROWS_WITH(holes(regions), ContainsSubstring("--missing NA"));
  CHECK(holes(regions, "NA") == 2);
  CHECK(holes(regions, "none") == 1);
  CHECK(holes(regions + "EU,NA\n") == 3);
  CHECK(holes("region,sales\n\"EU\",1.5\nNA,2\n\"NA\",3\n") == 1);
  CHECK(holes("sex,mass\nmale,1.5\nNA,2\nfemale,3\n") == 1);
  CHECK_THROWS_WITH(holes(dotted), ContainsSubstring("--missing ."));
  CHECK(holes(dotted + "-999,4\n", ".,-999") == 2);
  CHECK(table_of(dotted, {.missing = "."}).values[0][1].isnan().item<bool>());
}

TEST_CASE("names lose their doubled quotes, and both Unicode forms of a word are one") {
  const auto data = table_of("\"height (in\"\")\",town\n1.5,Gen\u00e8ve\n2,Gene\u0300ve\n", {.text = true});
  CHECK(data.column_names.front() == "height (in\")");
  CHECK(data.column_words.at(1) == Words{"Gen\u00e8ve"});
}

TEST_CASE("binarising leaves the columns that are bits already") {
  const auto data = table_of("smoker,age\n0,20\n1,30\n1,70\n0,80\n");
  CHECK(Preprocessing::fit(data, {.binarise = "middle"})
            .apply(data)
            .values.equal(torch::tensor({{0, 0}, {1, 0}, {1, 1}, {0, 1}}, torch::kByte)));
}

TEST_CASE("a file in libsvm's format gets the columns of the training file") {
  const auto steps = Preprocessing::fit(table_of("1 0:1 2:1\n0 3:1\n"), {});
  CHECK(steps.apply(table_of("1 1:5\n0 2:7\n"))
            .values.equal(torch::tensor({{0, 5, 0, 0}, {0, 0, 7, 0}}, torch::kDouble)));
}

TEST_CASE("damage in any member of a gzip file is noticed") {
  using namespace std::string_literals;
  // A stored block of "1.5,2\n", with its CRC and its size.
  const auto member =
      "\x1F\x8B\x08\0\0\0\0\0\0\x03\x01\x06\0\xF9\xFF"s + "1.5,2\n" + "\xB6\xEE\x12\xFB\x06\0\0\0"s;
  CHECK(table_of(member + member).rows() == 2);
  auto damaged = member;
  damaged[15] = '9';
  CHECK_THROWS_WITH(table_of(damaged + member), ContainsSubstring("damaged"));
}

TEST_CASE("answers and strings of digits are bits") {
  const auto text =
      GENERATE(as<std::string>(), "No,Yes,Yes\nYes,No,No\n", "a;b;c\r\nno;YES;yes\r\nyes;NO;no\r\n",
               "a,b,c\n0,Yes,1\n1,No,0\n", "011\n100\n", "011\r\n100");
  CAPTURE(text);
  CHECK(table_of(text).values.to(torch::kLong).equal(torch::tensor({{0, 1, 1}, {1, 0, 0}})));
  CHECK(table_of("10\n11\n").values.size(1) == 1);
  CHECK_THROWS_WITH(table_of("0110100101\n110100101\n"), ContainsSubstring("leading zeros"));
}

TEST_CASE("an index, an identifier and a row of totals are named") {
  CHECK_THAT(warnings_of(",Unnamed: 0,a,b\n0,7,1,0\n1,3,0,1\n2,9,1,1\n3,4,0,0\n"),
             ContainsSubstring("Unnamed: 0"));
  const std::string cases = "a,case,b\n1,1017,0\n0,2003,1\n1,1009,1\n0,4000,1\n";
  const Scratch scratch;
  CHECK_THAT(run({"train", "--model", "rbm", "--data", scratch.write("x.csv", cases), "--binarise",
                  "--epochs", "1", "--out", scratch / "run"})
                 .err,
             ContainsSubstring("'case'") && ContainsSubstring("identifier"));
  const std::string rows = "who,a,b\nx,1.5,2\ny,2,3\nz,4,1\n";
  CHECK_THAT(warnings_of(rows + "Summe,7.5,6\n", {"--drop-columns", "who"}), ContainsSubstring("\"Summe\""));
  CHECK(table_of(rows + "Summe,7.5,6\n", {.text = true}).column_words.at(0) == Words{"x", "y", "z"});
  CHECK(table_of("year,a\n2020,1.5\n2021,2\n2022,4\nTotal,7.5\n", {.text = GENERATE(false, true)})
            .values.select(1, 0)
            .equal(torch::arange(2020, 2023, torch::kDouble)));
  CHECK(table_of("a\n1\n1\n1\n3\n").rows() == 4);
  CHECK(warnings_of(rows + "w,7.5,2\n", {"--drop-columns", "who"}).empty());
}

TEST_CASE("whitening loses no column to its units") {
  auto generator = make_generator(0);
  const auto x =
      torch::randn({500, 3}, generator, torch::kDouble) * torch::tensor({1e6, 1.0, 1e-3}, torch::kDouble);
  const auto steps = Preprocessing::fit(x, {.whiten = GENERATE("pca", "zca")});
  const auto white = steps.apply(x).values;
  CHECK(absolute_error(white.t().mm(white) / 500, torch::eye(3, torch::kDouble)) < 1e-8);
  CHECK(absolute_error(steps.invert(white) / x.std(0), x / x.std(0)) < 1e-8);
}

TEST_CASE("pictures in another layout give the same result, and on another scale a warning") {
  const Scratch scratch;
  const auto pictures = torch::randint(256, {30, 3, 4, 5}, make_generator(0), torch::kByte);
  run({"train", "--model", "grbm", "--data", scratch.save("x.npy", pictures), "--epochs", "1", "--out",
       scratch / "run"})
      .ok();
  const auto loss = [&](const Tensor& given) {
    return run({"loss", "--objective", "sm", "--params", scratch / "run", "--data",
                scratch.save("y.npy", given), "--json"});
  };
  CHECK(loss(pictures.movedim(1, 3)).json()["loss"] == loss(pictures).json()["loss"]);
  CHECK_THAT(loss(pictures / 255.0).err, ContainsSubstring("scale"));
}

}  // namespace harmonium::test
