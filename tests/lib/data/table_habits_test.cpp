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
