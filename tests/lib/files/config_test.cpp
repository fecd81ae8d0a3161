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
      {"[grid]\nobjective = ['pl']\n\"objective.k\" = [1]", "grid.objective=pl; grid.objective.k=1"},
  }));
  CAPTURE(text);
  CHECK(entries_of(text) == expected);
}

TEST_CASE("a faulty settings file is refused by line, with that line corrected") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>(
      {{"a = 1\ndata = bars # c", "line 2 is not valid TOML; write data = \"bars\""},
       {"a = [pl, 2, 'rm']", R"(write a = ["pl", 2, 'rm'])"},
       {"data = ../my/x.csv:y\r\n", "write data = \"../my/x.csv:y\""},
       {"lr = .5", "write lr = 0.5"},
       {"c = True", "write c = true"},
       {"standardise\n", "write standardise = true"},
       {"a = \"C:\\data\\x\"", R"(write a = 'C:\data\x')"},
       {"objective = 'cd'\nobjective.k = 2", "write \"objective.k\" = 2"},
       {"model = 'rbm'\n[model]\nhidden = 2", "move it inside as name"},
       {"a = 1\na = 2", "each key once"},
       {"\n\nm = { name = rbm }", "line 3 is not valid TOML"},
       {"a = 1\rb = 2\r", "CR alone"},
       {"a = [{b = 1}]", "cannot hold tables"}}));
  CHECK_THROWS_WITH(entries_of(text), ContainsSubstring(cause));
}

TEST_CASE("an empty text, an inline table and a name with a comma reach the run") {
  const Scratch scratch;
  scratch.write("x.csv", "x,y,\"x,y\",z\n1,5,2,0\n2,3,1,4\n7,8,4,1\n");
  const auto columns = [&](const std::string& dropped) {
    const auto config = scratch.write(
        "run.toml", fmt::format("validation = \"\"\ndata = '{}'\ndrop-columns = {}\nobjective = 'sm'\n"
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
