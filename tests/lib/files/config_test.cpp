#include "files/config.hpp"

#include "support/files.hpp"
#include "support/models.hpp"
#include "util/fail.hpp"

namespace harmonium::test {
namespace {

/// As "table.key=first|second; ..."
std::string entries_of(const std::string& text) {
  Words entries;
  for (const auto& entry : detail::parse_config(text))
    entries.push_back(fmt::format("{}.{}={}", entry.table, entry.key, fmt::join(entry.values, "|")));
  return fmt::to_string(fmt::join(entries, "; "));
}

}  // namespace

TEST_CASE("settings files are read as TOML, in order, with their numbers as they are spelled") {
  const auto [text, expected] = GENERATE(table<std::string, std::string>({
      {"[ train ] # one\nepochs = 1_0\n", "train.epochs=10"},
      {"z = [1e-3, 0.50, +2, 0x10, 1_0.5, -inf]\na = true", ".z=1e-3|0.50|+2|16|10.5|-inf; .a=true"},
      {"\"é\" = ['ß', 1e-3]", ".é=ß|1e-3"},
      {"drop = [\"x,y\"]\nvalidation = \"\"\nfreeze = []", ".drop=x,y; .validation=; .freeze="},
      {"model = { name = 'rbm', a = { b = 2 }, hidden = [4, 3] }",
       "model.name=rbm; model.a.b=2; model.hidden=4|3"},
      {"[grid.model]\nhidden = [[8, 8], # two\n [16],\n]", "grid.model.hidden=8,8|16"},
      {"a = \"#\\\"\\u00e9\" # c\nb = 'C:\\x\\'\nc = \"\"\"\n[x\n#y\"\"\"", ".a=#\"é; .b=C:\\x\\; .c=[x\n#y"},
      {"\xEF\xBB\xBF"
       "a = 1\r\n[t]\r\nb = [1,\r\n2]\r\n",
       ".a=1; t.b=1|2"},
      {"# gr\xF6\xDF\na = 'gr\xF6\xDF'", ".a=größ"},
      // These are no TOML, and were always read.
      {"data = bars # c\nn = 1_0\n; note\nlr = .5", ".data=bars; .n=10; .lr=.5"},
      {"data = ../my/x.csv:y\nstandardise\nmodel.name = grbm",
       ".data=../my/x.csv:y; .standardise=true; model.name=grbm"},
      {"a = [pl, # c\n rm]\nb = W, c\nc = 1 2", ".a=pl|rm; .b=W|c; .c=1|2"},
      {"model = rbm\n[model]\na = 1\n[train]\nb = 2\nb = 3\n[model]\nc = True\n[default]\nd = 01",
       ".model=rbm; model.a=1; train.b=2|3; model.c=True; .d=01"},
      {"\"\"\"\nA note [\n\"\"\"\na = 18446744073709551615", ".a=18446744073709551615"},
  }));
  CAPTURE(text);
  CHECK(entries_of(text) == expected);
}

TEST_CASE("a faulty settings file is refused by line") {
  const auto [text, cause] = GENERATE(
      table<std::string, std::string>({{"a = 1\nb = [1,\nc = [2]", "line 2: a bracket is not matched"},
                                       {"\n\nm = { name = rbm }", "line 3: this is not valid TOML"},
                                       {"a = \"C:\\data\\x\"", "single quotes"},
                                       {"a = [{b = 1}]", "cannot hold tables"}}));
  CHECK_THROWS_WITH(entries_of(text), ContainsSubstring(cause));
}

TEST_CASE("an empty text, an inline table and a name with a comma reach the run") {
  const Scratch scratch;
  scratch.write("x.csv", "x,y,\"x,y\",z\n1,5,2,0\n2,3,1,4\n7,8,4,1\n");
  const auto columns = [&](const std::string& dropped) {
    const auto config = scratch.write(
        "run.toml", fmt::format("validation = \"\"\ndata = '{}'\ndrop-columns = {}\nobjective = sm\n"
                                "model = {{ name = 'grbm', hidden = 1_0 }}\n[ train ]\nepochs = 0\n",
                                scratch / "x.csv", dropped));
    run({"train", "--config", config, "--out", scratch / "run", "--overwrite"}).ok();
    const auto saved = load_model(scratch / "run");
    CHECK(width(saved.model->hidden_layer()) == 10);
    return saved.preprocessing.column_names();
  };
  CHECK(columns("[\"x,y\"]") == Words{"x", "y", "z"});
  CHECK(columns("\"x,y\"") == Words{"x,y", "z"});
  CHECK(columns("[\"x,z\"]") == Words{"y", "x,y"});
}

}  // namespace harmonium::test
