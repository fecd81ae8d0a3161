// Two energies of a few lines each, and what Harmonium derives from them, on the terminal and on one page.
#include <ATen/Parallel.h>
#include <fmt/format.h>

#include <fstream>
#include <harmonium/files.hpp>
#include <harmonium/formulas.hpp>
#include <harmonium/report.hpp>
#include <harmonium/statistics.hpp>
#include <sstream>

#include "petals.hpp"
#include "pictures.hpp"
#include "strokes.hpp"

namespace harmonium::demo {
namespace {

const std::filesystem::path sources = DEMO_FOLDER;

/// Says everything twice: on the terminal now, and on the page.
class Tour {
 public:
  void section(const std::string& heading, const std::string& text) {
    fmt::print("\n== {} ==\n{}\n\n", heading, text);
    std::fflush(stdout);
    page.section(heading, text);
  }
  void note(const std::string& text) {
    fmt::print("{}\n", text);
    page.note(text);
  }
  void table(const std::string& name, const ResultTable& table) {
    fmt::print("{}", table.text());
    page.table(name, table);
  }
  /// The struct in one of the demo's files, with its comment.
  void energy(const std::string& file) {
    const auto text = (std::ostringstream() << std::ifstream(sources / file).rdbuf()).str();
    const auto start = text.find("///"), end = text.rfind("};");
    if (start == std::string::npos || end == std::string::npos) return note("Its source is " + file + ".");
    const auto code = text.substr(start, end + 2 - start);
    fmt::print("{}\n", code);
    page.code(code);
  }

  Page page{"One energy, and all that follows from it"};
};

void check_gradients(Tour& tour) {
  tour.section("The check",
               "Nobody wrote a gradient, so a small copy of the model is held against finite differences and "
               "against sums over all its hidden states.");
  Petals small(4, 3);
  const auto report = check(small, {.objectives = {"sm"}});
  if (!report) throw Error((std::ostringstream() << "the check failed:\n" << report).str());
  ResultTable table{{"check", "relative error", "allowed"}};
  for (const auto& row : report.rows) {
    if (row.parameters == "random" && row.status == "ok")
      table.rows.push_back(
          {row.check, fmt::format("{:.0e}", row.error), fmt::format("{:.0e}", row.tolerance)});
  }
  tour.table("check", table);
}

void train_petals(Tour& tour, Petals& model, const Tensor& rows) {
  tour.section("Training by score matching",
               "The loss needs no samples and no partition function. Its first term is the error of an "
               "autoencoder, and the others are that autoencoder's regulariser.");
  const auto summary = train(model, *make_objective("sm", model), rows,
                             {.epochs = 30, .learning_rate = 0.01, .schedule = "cosine"});
  Chart chart{"The three terms", "epoch", "mean over the rows"};
  for (const std::string term : {"error", "variance", "curvature"}) {
    auto& line = chart.series.emplace_back(Chart::Series{.name = term, .colour = chart.series.size()});
    for (const auto& report : summary.history) {
      line.x.push_back(static_cast<double>(report.epoch));
      line.y.push_back({report.metrics.at(term)});
    }
  }
  const auto& last = summary.history.back();
  tour.note(
      fmt::format("{} steps took {:.1f} seconds. The loss fell from {:.0f} to {:.0f}, and σ became {:.2f}.",
                  last.step, last.seconds, summary.history.front().metrics.at("loss"),
                  last.metrics.at("loss"), model.log_sigma.exp().item<double>()));
  tour.page.chart("terms", chart);
  const auto longest = model.W.norm(2, 0).argsort(true, 0, true);
  tour.page.picture("petals", "The longest columns of W, unsigned",
                    mosaic(model.W.t().abs().index_select(0, longest).slice(0, 0, 12), 3, 4));
}

void show_reconstructions(Tour& tour, Petals& model, const Tensor& clean, const Tensor& noisy) {
  tour.section(
      "The autoencoder",
      "Encoding takes the mean of h given v, and decoding the mean of v given h. The model has never "
      "seen these flowers, nor any flower without noise.");
  const auto rebuilt = reconstruct(model, noisy);
  const auto error = [&](const Tensor& x) { return (x - clean).square().mean().item<double>(); };
  tour.note(fmt::format(
      "A pixel's squared error is {:.4f} in the noisy pictures, and {:.4f} after the autoencoder.",
      error(noisy), error(rebuilt)));
  const auto some = [](const Tensor& rows) { return mosaic(rows.slice(0, 0, 12), 3, 4); };
  tour.page.picture("noisy", "What the model is given", some(noisy));
  tour.page.picture("reconstructed", "Its reconstructions", some(rebuilt));
  tour.page.picture("clean", "The flowers under the noise", some(clean));
}

void real_pictures(Tour& tour) {
  constexpr double noise = 0.6;
  const auto with_noise = [](const Tensor& clean) { return clean + noise * torch::randn_like(clean); };
  const auto flowers = clean_flowers(10'000), rows = with_noise(flowers), held_out = clean_flowers(500);
  Petals model(rows.size(1), 24);
  tour.section("An energy",
               fmt::format("The data are pictures of flowers under Gaussian noise of {}. This is all that we "
                           "write. Low energy is high probability.",
                           noise));
  tour.energy("petals.hpp");
  tour.page.picture("data", "Some of the 10,000 training pictures", mosaic(rows.slice(0, 0, 12), 3, 4));
  tour.page.picture("flowers", "The same, without the noise", mosaic(flowers.slice(0, 0, 12), 3, 4));

  tour.section(
      "What Harmonium derives from it",
      "It reads the energy's structure, sums out the hidden units, and splits score matching into the "
      "three terms of the latent-variable theorem.");
  const auto found = explain(model);
  tour.note(fmt::format("The conditional p(h|v) is {}, and p(v|h) is {}.", found.hidden_families.at("h"),
                        found.visible_families.contains("v") ? found.visible_families.at("v") : "coupled"));
  fmt::print("{}", formulas_as_text(model));
  tour.page.formulas("formulas", "Petals", model);

  check_gradients(tour);
  train_petals(tour, model, rows);
  show_reconstructions(tour, model, held_out, with_noise(held_out));
}

ResultTable::Cell verdict_on(Model& model, const Dataset& rows) {
  const auto found = assess(model, rows);
  if (found.p_value >= 0.05) return fmt::format("no misfit is found (p = {:.2g})", found.p_value);
  const auto& worst = found.pairs.front();
  return fmt::format("it does not fit (p = {:.1g}); the worst pair is pixels {} and {}", found.p_value,
                     worst.column, worst.other);
}

void binary_pictures(Tour& tour, const std::filesystem::path& folder) {
  tour.section(
      "A binary energy",
      "Bits have no score, so Harmonium derives what flipping each one does to the free energy. That "
      "gives pseudo-likelihood (pl) and ratio matching (rm). Each picture here has some of twelve strokes.");
  tour.energy("strokes.hpp");
  const auto rows = speckled_glyphs(20'000), held_out = speckled_glyphs(500);
  save_npy(folder / "held-out.npy", held_out);
  tour.page.picture("glyphs", "Some of the training pictures", mosaic(rows.slice(0, 0, 16), 1, 4));
  std::vector<Candidate> models;
  ResultTable verdicts{{"model", "verdict"}};
  for (const auto& [objective, units] : {std::pair("pl", 16), {"rm", 16}, {"pl", 8}}) {
    const auto model = std::make_shared<Strokes>(rows.size(1), units);
    train(*model, *make_objective(objective, *model), rows,
          {.epochs = 20, .learning_rate = 0.03, .schedule = "cosine"});
    const auto name = fmt::format("{} units by {}", units, objective);
    verdicts.rows.push_back({name, verdict_on(*model, held_out)});
    if (units < 12) continue;
    models.push_back({name, {name, {}, model}});
    tour.page.picture(fmt::format("strokes-{}", objective),
                      fmt::format("The strokes that {} learned", objective),
                      mosaic(model->W.t().abs() / model->W.abs().max(), 1, 4));
  }

  tour.section("A verdict",
               "Stein tests ask whether held-out pictures could have come from each model, and paired "
               "differences ask which model is better. Only the likelihood needs the partition function.");
  tour.table("verdicts", verdicts);
  ResultTable table{{"measure", "by pl, less by rm", "better"}};
  for (const auto& one : compare(models, {.source = folder / "held-out.npy"}).differences)
    table.rows.push_back({one.measure, one.difference, one.better.empty() ? "neither" : one.better});
  tour.table("comparison", table);
}

}  // namespace
}  // namespace harmonium::demo

int main(int argc, char** argv) try {
  using namespace harmonium::demo;
  const auto file = std::filesystem::path(argc > 1 ? argv[1] : "demo") / "report.html";
  torch::manual_seed(0);
  at::set_num_threads(1);  // At these sizes a second thread gains little, and loses much on a busy machine.
  Tour tour;
  real_pictures(tour);
  binary_pictures(tour, file.parent_path());
  tour.section("Next", "The tutorial, docs/tutorial.md, builds a program of your own in C++ and in Python.");
  tour.note(
      "Edit experiments/examples/demo/petals.hpp, and run ./run demo again. Try counts_up_to(petals, 2) in "
      "place "
      "of binary(petals): the formulas change, and nothing else has to.");
  tour.page.write(file);
  fmt::print("\nThe pictures are in {}\n", file.string());
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
