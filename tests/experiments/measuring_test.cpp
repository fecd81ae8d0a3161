#include "files/bytes.hpp"
#include "support/files.hpp"
#include "support/models.hpp"

namespace harmonium::test {

TEST_CASE("loglik says which space it is in, and gives the raw likelihood where there is one") {
  const Scratch scratch;
  const auto raw = 50 + 8 * torch::randn({2000, 2}, make_generator(0), torch::kDouble);
  const auto file = scratch.save("x.npy", raw);
  run({"train", "--model", "grbm", "--hidden", "1", "--objective", "ml", "--data", file, "--divide", "2",
       "--whiten", "--epochs", "0", "--freeze", "W,log_sigma", "--out", scratch / "run"})
      .ok();
  const auto result = run({"loglik", "--params", scratch / "run", "--data", file, "--json"}).json();
  CHECK_THAT(result["space"].get<std::string>(), ContainsSubstring("pca"));
  // The starting model is the Gaussian with the data's moments, up to its small weights.
  const auto entropy = std::log(2 * M_PI * M_E) + 0.5 * torch::cov(raw.t(), 0).logdet().item<double>();
  CHECK(std::abs(result["raw_log_likelihood"].get<double>() + entropy) < 0.01);
  const auto annealed = run({"loglik", "--params", scratch / "run", "--data", file, "--method", "ais",
                             "--temperatures", "50", "--json"})
                            .json();
  CHECK(std::abs(annealed["log_z"].get<double>() - result["log_z"].get<double>()) <
        4 * annealed["standard_error"].get<double>());
}

TEST_CASE("classify, denoise and novelty measure a run") {
  const Scratch scratch;
  run({"train", "--model", "rbm", "--hidden", "32", "--objective", "rm", "--data", "bars", "--epochs", "10",
       "--lr", "0.03", "--out", scratch / "run"})
      .ok();
  const Words common{"--params", scratch / "run", "--json", "--data"};
  run({"train", "--model", "grbm", "--hidden", "8", "--objective", "sm", "--data", "ring", "--epochs", "5",
       "--out", scratch / "ring"})
      .ok();
  const auto classified = run({"classify", "--params", scratch / "ring", "--data", "ring", "--json"}).json();
  CHECK(classified["rows"] == 1000);
  CHECK(classified["error"] < 0.05);  // Neighbouring clusters are six standard deviations apart.
  const auto denoised =
      run(Words{"denoise", "--levels", "0.2"} + common + Words{"bars:test"}).json()["results"];
  CHECK(denoised[1]["mse"] < denoised[0]["mse"]);
  const auto novel =
      run(Words{"novelty", "--levels", "0,0.2", "--out", scratch / "f.npy"} + common + Words{"bars:test"})
          .json()["results"];
  CHECK(novel[1]["rise"] > 0);
  CHECK(std::abs(load_data(scratch / "f.npy").values.mean().item<double>() -
                 novel[0]["free_energy"].get<double>()) < 1e-4);
}

TEST_CASE("a report stands alone, and keeps users' text as text") {
  const Scratch scratch;
  const auto hostile = scratch / "<script>\"run";
  auto table = std::string("\"<b>x\",=y,kind\n");
  for (int row = 0; row < 60; ++row)
    table += fmt::format("{},{},{}\n", std::sin(row), std::cos(3 * row), row % 2);
  const auto file = scratch.write("points.csv", table);
  run({"train", "--model", "grbm", "--hidden", "3", "--objective", "sm", "--data", file, "--labels", "kind",
       "--validation", "0.3", "--epochs", "3", "--out", hostile})
      .ok();
  run({"train", "--model", "ising", "--objective", "pl", "--monitor", "rm", "--data", "bars", "--epochs", "1",
       "--out", scratch / "spins"})
      .ok();
  const Words report{"report",  hostile, scratch / "spins", "--temperatures",     "5",
                     "--steps", "20",    "--out",           scratch / "page.html"};
  run(report).ok();

  const auto page = detail::read_file(scratch / "page.html");
  for (const auto* heading :
       {"Learning curves", "three terms", "Filters", "Samples", "Reconstructions", "Log-likelihood",
        "Cross-evaluation", "Classification", "Denoising", "Novelty", "Settings"}) {
    CHECK_THAT(page, ContainsSubstring(heading + std::string("</h2>")));
  }
  for (const auto* forbidden : {"<script", "<b>", "href=", "src=\"http", "url(", "@import", "nan "})
    CHECK(page.find(forbidden) == std::string::npos);
  CHECK_THAT(detail::read_file(scratch / "page-files/samples-1.csv"), ContainsSubstring("\"'=y"));
  CHECK(std::filesystem::exists(scratch / "page-files/novelty-discrete.svg"));

  std::filesystem::remove(file);
  CHECK_THAT(run(report + Words{"--skip", "loglik"}).ok().err, ContainsSubstring("Give --data"));
}

}  // namespace harmonium::test
