#include <fmt/format.h>

#include <harmonium/couplings.hpp>
#include <harmonium/runs.hpp>
#include <random>

#include "applications/proteins/pairs.hpp"
#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {
namespace {

/// Sites 2 and 9 of 10 always hold the same letter. The first sequence has an insertion before them all.
std::string small_family() {
  std::mt19937_64 random(1);
  std::string text = ">wild/11-21\nhMKLEWMKLKW\n";
  for (int row = 0; row < 300; ++row) {
    std::string letters;
    for (int site = 0; site < 10; ++site) letters += std::string_view("MKLEW-").at(random() % 6);
    letters[8] = letters[1];
    text += fmt::format(">s{}\n{}\n", row, letters);
  }
  return text;
}

std::string recipe() { return source_folder() / "experiments/recipes/contacts.toml"; }

}  // namespace

TEST_CASE("a family's run gives contacts, mutants' scores, sequences and a report") {
  const Scratch scratch;
  const auto family = scratch.write("family.a3m", small_family()), folder = scratch / "run";
  const auto structure = scratch.write("structure.txt", "13 20 0 4.5\n12 21 0 20\n3 13 0 5\n");
  const Words gaps = GENERATE(Words{}, Words{"--ignore-gaps"});
  run(Words{"train", "--config", recipe(), "--data", family, "--focus", "wild", "--out", folder} + gaps).ok();
  CHECK(read_settings(folder).at("l2") == "J=2,field=0.01");

  CHECK(run({"couplings", "--params", folder, "--out", scratch / "pairs.csv", "--plmc", scratch / "plmc",
             "--structure", structure, "--json"})
            .json()["true_contacts"] == 1);
  const auto pairs = load_data(scratch / "pairs.csv");
  CHECK(pairs.column_names == Words{"i", "j", "score"});
  CHECK(pairs.values[pairs.values.select(1, 2).argmax()].slice(0, 0, 2).equal(
      torch::tensor({13, 20}, torch::kDouble)));
  CHECK(detail::read_file(scratch / "plmc").starts_with("12 M 13 K 0 "));

  const auto mutants =
      scratch.write("mutants.csv", "fitness;change\n0,1;K13L\n0,9;K13L:K20L\n0,5;H11A\n0,2;K13del\n");
  const auto scored =
      run({"mutations", "--params", folder, "--mutants", mutants, "--measured", "fitness", "--json"}).json();
  CHECK(scored["scores"]["K13L"] < scored["scores"]["K13L:K20L"]);
  CHECK(scored["scores"]["H11A"].is_null());
  CHECK(scored["scores"].at("K13del").is_null());
  CHECK(scored["spearman"] > 0.99);
  CHECK(run({"mutations", "--params", folder, "--out", scratch / "all.csv", "--json"}).json()["scored"] ==
        190);
  CHECK_THAT(run({"mutations", "--params", folder, "--mutants", "A13L"}).err,
             ContainsSubstring("the wild type has K"));

  run({"sample", "--params", folder, "--count", "7", "--steps", "5", "--out", scratch / "new.fasta"}).ok();
  CHECK(load_data(scratch / "new.fasta").values.sizes() == c10::IntArrayRef{7, 10});
  run({"report", folder, "--structure", structure, "--skip", "loglik,samples,losses,denoise,novelty", "--out",
       scratch / "report.html"})
      .ok();
  CHECK_THAT(detail::read_file(scratch / "report.html"),
             ContainsSubstring("1 of the top 15 pairs are contacts"));
}

TEST_CASE("the gaps of the focus sequence have no numbers") {
  const Scratch scratch;
  const auto family = scratch.write("family.fasta", ">wild/5-7\nMK--E\n>other\nMLWWK\n>third\nWKL-E\n");
  run({"train", "--config", recipe(), "--data", family, "--focus", "wild", "--epochs", "1", "--out",
       scratch / "run"})
      .ok();
  run({"couplings", "--params", scratch / "run", "--out", scratch / "pairs.couplings"}).ok();
  CHECK_THAT(detail::read_file(scratch / "pairs.couplings"), ContainsSubstring("\n6 K 7 E 0 "));
}

TEST_CASE("effective couplings are those of a pairwise free energy") {
  const auto units = GENERATE(binary(4), spin(4), one_hot(4, 3));
  // Gaussian hidden units leave −F = ½‖v′W‖².
  Custom model({units}, {real(2)}, {{"W", {units.width(), 2}}},
               [](Custom& m, const Tensor& v, const Hidden& h) {
                 return (h["h"] * (0.5 * h["h"] - v.matmul(m["W"]))).sum(1);
               });
  auto J = model["W"].mm(model["W"].t()).view({4, units.states, 4, units.states}) *
           (1 - torch::eye(4)).view({4, 1, 4, 1});
  if (units.states > 1) J = J - J.mean(1, true) - J.mean(3, true) + J.mean({1, 3}, true);
  CHECK(absolute_error(couplings(model, random_visible(model, 2)), J) < 1e-9);
}

TEST_CASE("a pair's score is its block's norm less the average product") {
  const auto model = small_model("potts", {{"columns", 3}, {"states", 2}});
  const auto J = parameter(*model, "J").detach();
  const auto norm = [&](int64_t i, int64_t j) {
    return (0.5 * (J[i].select(1, j) + J[j].select(1, i).t())).norm().item<double>();
  };
  const double correction = (norm(0, 1) + norm(0, 2)) / 2 * (norm(0, 1) + norm(1, 2)) / 2 /
                            ((norm(0, 1) + norm(0, 2) + norm(1, 2)) / 3);
  CHECK(std::abs(pair_scores(couplings(*model, {}))[0][1].item<double>() - (norm(0, 1) - correction)) <
        1e-12);
  CHECK(std::abs(detail::spearman(torch::tensor({1.0, 2.0, 2.0, 4.0}), torch::tensor({1.0, 3.0, 2.0, 9.0})) -
                 std::sqrt(0.9)) < 1e-12);
}

TEST_CASE("a network's run chooses its strength, resumes with it, and gives errors and a drawing") {
  const Scratch scratch;
  std::mt19937_64 random(1);
  std::string text = "<b>sleep,mood,appetite\n";
  for (int row = 0; row < 500; ++row) {
    const auto first = random() % 2;
    const auto second = random() % 5 == 0 ? 1 - first : first;
    text += fmt::format("{},{},{}\n", first, second, random() % 2);
  }
  const auto data = scratch.write("items.csv", text), folder = scratch / "run", refit = scratch / "refit";
  const Words sparse{"train", "--model", "ising", "--data", data, "--l1", "J=auto", "--out", folder};
  CHECK_THAT(run(sparse).ok().err, ContainsSubstring("chosen"));
  CHECK_THAT(run(sparse + Words{"--resume"}).ok().err, !ContainsSubstring("chosen"));
  CHECK(run({"couplings", "--params", folder, "--out", scratch / "edges.csv", "--json"}).json()["nonzero"] ==
        1);
  run({"train", "--init", folder, "--keep-zeros", "J", "--data", data, "--out", refit}).ok();
  const auto edge =
      run({"errors", "--params", refit, "--data", data, "--json"}).json()["parameters"]["J[0 1]"];
  CHECK(std::abs(edge["estimate"].get<double>() - std::log(2)) < 4 * edge["error"].get<double>());
  run({"report", refit, "--out", scratch / "report.html"}).ok();
  CHECK_THAT(detail::read_file(scratch / "report-files/network-1.svg"),
             ContainsSubstring("&#60;b&#62;sleep"));
  CHECK_THAT(run({"train", "--model", "ising", "--data", data, "--l1", "K=1", "--out", scratch / "bad"}).err,
             ContainsSubstring("J, field"));
}

TEST_CASE("DHFR has plmc's effective number of sequences") {
  const auto data = load_data(shared("data/proteins/DHFR.a2m"), {.focus = "DYR_ECOLI", .ignore_gaps = true});
  CHECK(std::abs(data.weights.sum().item<double>() - 1568.1) < 0.05);
}

}  // namespace harmonium::test
