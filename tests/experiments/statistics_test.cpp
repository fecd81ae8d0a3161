#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Yes-or-no items, each of which repeats the one before it three times in four.
Tensor chain_of_bits(int64_t rows, int64_t items, uint64_t seed) {
  const auto changes = torch::rand({rows, items}, make_generator(seed), torch::kDouble);
  changes.select(1, 0).div_(2);
  return (changes < 0.25).cumsum(1).remainder(2).to(torch::kDouble);
}

std::string write_answers(const Scratch& scratch, const std::string& name, const Tensor& answers) {
  std::string text;
  for (int64_t row = -1; row < answers.size(0); ++row) {
    for (int64_t item = 0; item < answers.size(1); ++item) {
      const auto value = answers[row][item].item<double>();
      text += row < 0 ? fmt::format("q{}", item) : std::isnan(value) ? "NA" : fmt::to_string(value);
      text += item + 1 < answers.size(1) ? ',' : '\n';
    }
  }
  return scratch.write(name, text);
}

Tensor edges_of(const Scratch& scratch, const std::string& folder, int64_t items) {
  run({"couplings", "--params", folder, "--out", scratch / "edges.csv"}).ok();
  CHECK_THAT(detail::read_file(scratch / "edges.csv"), ContainsSubstring(",q0,q1\n"));
  const auto rows =
      load_data(scratch / "edges.csv", {.drop_columns = {"name_i", "name_j"}}).values.to(torch::kDouble);
  const auto pairs = rows.slice(1, 0, 2).to(torch::kLong) - 1;
  return torch::zeros({items, items}, torch::kDouble)
      .index_put_({pairs.select(1, 0), pairs.select(1, 1)}, rows.select(1, 2));
}

}  // namespace

TEST_CASE("assess, compare and efficiency tell a fitted network from independent items") {
  const Scratch scratch;
  const auto training = write_answers(scratch, "a.csv", chain_of_bits(20'000, 4, 0)),
             held_out = write_answers(scratch, "b.csv", chain_of_bits(400, 4, 1));
  const auto good = scratch / "good", bad = scratch / "bad";
  const Words train{"train",    "--model", "ising",   "--data", training,
                    "--epochs", "0",       "--lbfgs", "50",     "--out"};
  run(train + Words{good}).ok();
  run(train + Words{bad, "--spins", "--freeze", "J"}).ok();

  CHECK(run({"assess", "--params", good, "--data", held_out, "--json"}).json()["p_value"] > 0.001);
  const auto misfit = run({"assess", "--params", bad, "--data", held_out, "--json"}).json();
  CHECK(misfit["p_value"] < 1e-6);
  const auto worst = misfit["pairs"][0];
  CHECK(worst["columns"][1].get<int>() == worst["columns"][0].get<int>() + 1);
  CHECK(worst["names"][0] == fmt::format("q{}", worst["columns"][0].get<int>()));
  CHECK_THAT(run({"assess", "--params", good, "--data", training}).err,
             ContainsSubstring("trained on these rows"));

  const auto differences = run({"compare", good, bad, "--data", held_out, "--json"}).json()["differences"];
  REQUIRE(differences.size() == 3);
  for (const auto& one : differences) CHECK(one["better"] == good);
  // Each of the three links is worth log 2 less the entropy of a change.
  const double information = 3 * (std::log(2) + 0.25 * std::log(0.25) + 0.75 * std::log(0.75));
  CHECK(std::abs(differences[2]["difference"].get<double>() - information) <
        4 * differences[2]["standard_error"].get<double>());

  // Without couplings, each unit's conditional is its marginal, and pseudo-likelihood loses nothing.
  CHECK(run({"efficiency", "--params", bad, "--json"}).json()["estimators"]["pl"]["worst"] > 0.999);
  const auto coupled = run({"efficiency", "--params", good, "--json"}).json()["estimators"];
  CHECK(coupled["rm"]["efficiency"] < coupled["pl"]["efficiency"]);

  run({"report", bad, "--data", held_out, "--out", scratch / "report.html"}).ok();
  CHECK_THAT(detail::read_file(scratch / "report.html"), ContainsSubstring("the model does not fit"));
}

TEST_CASE("a sparse fit uses the rows that have holes, resumes, and gets errors with names") {
  const Scratch scratch;
  constexpr int64_t items = 6;
  const auto answers = chain_of_bits(800, items, 2);
  answers.scatter_(1, torch::randint(items, {800, 1}, make_generator(3), torch::kLong), NAN);
  const Words data{"--data", write_answers(scratch, "a.csv", answers)};
  const std::string model = GENERATE("ising", "potts");
  const Words train = Words{"train", "--model", model, "--validation", "none", "--out", scratch / "sparse"} +
                      data + Words{model == "ising" ? "--l1" : "--group", "J=auto"};
  run(train).ok();
  const auto edges = edges_of(scratch, scratch / "sparse", items);
  CHECK(edges.diagonal(1).min().item<double>() > edges.triu(2).max().item<double>());
  run(train + Words{"--resume"}).ok();
  CHECK(edges_of(scratch, scratch / "sparse", items).equal(edges));
  if (model == "potts") return;

  CHECK(edges.triu(2).count_nonzero().item<int64_t>() <= 2);
  run(Words{"train", "--init", scratch / "sparse", "--validation", "none", "--keep-zeros", "J", "--out",
            scratch / "refitted"} +
      data)
      .ok();
  const auto errors = Words{"errors", "--params", scratch / "refitted", "--json"} + data;
  const auto all = run(errors).json()["parameters"],
             some = run(errors + Words{"--entries", "J[3 2]"}).json()["parameters"];
  REQUIRE(some.size() == 1);
  const auto& edge = some["J[2 3]"];
  CHECK(edge["columns"] == Words{"q2", "q3"});
  CHECK(all["field[4]"]["columns"] == Words{"q4"});
  CHECK(std::abs(edge["error"].get<double>() / all["J[2 3]"]["error"].get<double>() - 1) < 1e-3);
  CHECK(std::abs(edge["estimate"].get<double>() - std::atanh(0.5)) < 4 * edge["error"].get<double>());
  CHECK_THAT(run(errors + Words{"--entries", "J[0 6]"}).err, ContainsSubstring("has the shape [6, 6]"));
}

TEST_CASE("a penalised run with holes that began by epochs resumes by them") {
  const Scratch scratch;
  const auto answers = chain_of_bits(100, 3, 5);
  answers[0][0] = NAN;
  const Words train{"train",         "--model", "ising",
                    "--l1",          "J=1",     "--out",
                    scratch / "run", "--data",  write_answers(scratch, "a.csv", answers)};
  run(train + Words{"--epochs", "1000"}).ok();  // The default length of the epochs for so few rows.
  const auto edges = edges_of(scratch, scratch / "run", 3);
  run(train + Words{"--resume"}).ok();
  CHECK(edges_of(scratch, scratch / "run", 3).equal(edges));
}

TEST_CASE("a network of Likert items has signed edges by name") {
  const Scratch scratch;
  constexpr int64_t items = 6;
  const auto latent = torch::randn({items, 500}, make_generator(4), torch::kDouble);
  const auto links = torch::tensor({0.5, -0.5, 0.5, 0.5, -0.5}, torch::kDouble);
  for (int64_t item = 1; item < items; ++item)
    latent[item].mul_(0.866).add_(links[item - 1] * latent[item - 1]);
  const auto answers =
      1 + torch::bucketize(latent.t().contiguous(), torch::tensor({-1.2, -0.4, 0.4, 1.2}, torch::kDouble));
  const auto said = run({"train", "--model", "network", "--data", write_answers(scratch, "a.csv", answers),
                         "--out", scratch / "run"})
                        .ok()
                        .err;
  CHECK_THAT(said, ContainsSubstring("on 500 rows"));
  const auto edges = edges_of(scratch, scratch / "run", items);
  CHECK(edges.diagonal(1).sign().equal(links.sign()));
  CHECK(edges.triu(2).count_nonzero().item<int64_t>() <= 2);
}

}  // namespace harmonium::test
