#include "study.hpp"

#include <CLI/CLI.hpp>

#include <fstream>
#include <harmonium/sweep_file.hpp>

namespace harmonium::papers {
namespace {

/// Noisy 12 × 12 colour pictures, or 6 × 6 bits, with stripes that run across (label 0) or down (label 1).
void write_stripes(const Path& file, int64_t rows, bool colour) {
  auto generator = make_generator(rows);
  const int64_t side = colour ? 12 : 6;
  const auto labels = torch::arange(rows) % 2;
  const auto across =
      (torch::rand({rows, 1, side, 1}, generator) < 0.4).expand({rows, colour ? 3 : 1, side, side});
  const auto stripes = torch::where(labels.view({-1, 1, 1, 1}) == 0, across, across.mT());
  const auto noise = torch::rand(stripes.sizes(), generator);
  const auto pictures = colour ? 150 * stripes + 100 * noise : (stripes ^ (noise < 0.05)).squeeze(1);
  save_npz(file, {{"pictures", pictures.to(torch::kByte)}, {"labels", labels}});
}

}  // namespace

const Selection& Sweep::best(const std::string& measure,
                             const std::map<std::string, std::string>& row) const {
  for (const auto& selection : selections) {
    if (selection.measure == measure && std::ranges::includes(selection.setting, row)) return selection;
  }
  throw Error(fmt::format("{} has no result for {} with {}", folder.string(), measure, row));
}

Estimate mean_over_runs(const std::vector<Path>& runs, const std::function<double(const Path&)>& measure) {
  std::vector<double> values;
  std::ranges::transform(runs, std::back_inserter(values), measure);
  return mean_with_error(values);
}

Chart::Series mean_line(Chart::Series line, const std::vector<Path>& runs,
                        const std::function<json(const Path&)>& measure) {
  std::vector<std::vector<double>> values(line.x.size());
  for (const auto& run : runs) {
    const auto measured = measure(run);
    for (size_t i = 0; i < values.size(); ++i) values[i].push_back(number(measured.at(i)));
  }
  std::ranges::transform(values, std::back_inserter(line.y), mean_with_error);
  return line;
}

uint64_t seed_of(const Path& run) { return std::stoull(read_settings(run).at("seed")); }

Estimate seconds_an_epoch(const std::vector<Path>& runs) {
  return mean_over_runs(runs, [](const Path& run) {
    const auto totals = curve(run, "seconds");  // from epoch 0
    return totals.back() / static_cast<double>(totals.size() - 1);
  });
}

std::string Study::sweep_table(const std::string& set, int64_t seeds, int64_t trimmed_seeds,
                               bool trim_searches) const {
  std::vector<int64_t> all(seeds_ > 0 ? seeds_ : choose<int64_t>(seeds, trimmed_seeds, 1));
  std::iota(all.begin(), all.end(), 0);
  const auto test = sources(set).test;
  return fmt::format("[sweep]\nseeds = {}\nsearch-seeds = {}\n{}", all,
                     choose(all.size(), trim_searches ? 1 : all.size(), 1),
                     test.empty() ? "" : fmt::format("test = {}\n", json(test).dump()));
}

Sweep Study::sweep(const std::string& name, const std::string& toml, bool timed) {
  save_text(Path(out_) / (name + ".toml"), toml);
  return resume(name, timed);
}

Sweep Study::resume(const std::string& name, bool timed) {
  const auto file = Path(out_) / (name + ".toml");
  const auto cells = Path(out_) / name;
  fmt::print(stderr, "sweep {}\n", file.string());
  auto spec = read_sweep(file);
  spec.out = cells;
  spec.jobs = timed ? 1 : jobs_;
  spec.device = device_;
  const auto summary = run_sweep(spec, terminal_observer(name));
  if (summary.stopped) throw Error("interrupted and saved; repeat the command to continue");
  if (!summary.failures.empty())
    throw Error(
        fmt::format("{} cells failed, and will be tried again if you repeat the command. The first was {}",
                    summary.failures.size(), summary.failures.front()));
  return {cells, summary.selections};
}

DataSpec Study::sources(const std::string& set) const {
  const bool colour = set == "cifar10";
  if (!quick_) return {.source = set, .validation = colour ? "0.1" : set + ":validation"};
  const auto stripes = [&](int64_t rows) {
    const auto file = Path(out_) / fmt::format("{}-stripes-{}.npz", colour ? "colour" : "binary", rows);
    write_stripes(file, rows, colour);
    return file.string() + ":pictures";
  };
  return {.source = stripes(300), .reading = {.labels = "labels"}, .validation = "0.2", .test = stripes(100)};
}

std::string Study::data_keys(const std::string& set) const {
  const auto data = sources(set);
  std::string keys;
  for (const auto& [key, value] :
       {std::pair("data", data.source), {"labels", data.reading.labels}, {"validation", data.validation}}) {
    if (!value.empty()) keys += fmt::format("{} = {}\n", key, json(value).dump());
  }
  return keys;
}

Splits Study::load(const std::string& set, uint64_t seed) const { return read_splits(sources(set), seed); }

json Study::remembered(const Path& file, const std::function<json()>& compute) {
  if (!std::filesystem::exists(file)) save_text(file, compute().dump() + "\n");
  return json::parse(std::ifstream(file));
}

int Study::run(int argc, const char* const* argv, const std::string& title, const Parts& parts) {
  if (const auto status = serve_sweeps(argc, argv)) return *status;
  Study study(title);
  Words names, chosen;
  for (const auto& [name, part] : parts) names.push_back(name);
  CLI::App app(title);
  app.add_option("--out", study.out_, "The folder for runs and the report; the same command continues it")
      ->required();
  app.add_option("--only", chosen, "The parts to run [all]")->delimiter(',')->check(CLI::IsMember(names));
  app.add_flag("--quick", study.quick_, "Go through the motions, on tiny models and generated data");
  app.add_flag("--trim", study.trim_, "Shorten the searches, as for the published tables");
  app.add_option("--seeds", study.seeds_, "How many [the protocol's]")->check(CLI::PositiveNumber);
  app.add_option("--jobs", study.jobs_, "Cells at a time [one on each core]")->check(CLI::PositiveNumber);
  app.add_option("--device", study.device_, "Where cells run: cpu, cuda or cuda:N [cpu]");
  try {
    app.parse(argc, argv);
    tune_process();
    const auto report = Path(study.out_) / "report.html";
    for (const auto& [name, part] : parts) {
      if (!chosen.empty() && std::ranges::count(chosen, name) == 0) continue;
      part(study);
      study.page.write(report);
    }
    fmt::print("the report is {}\n", report.string());
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}

}  // namespace harmonium::papers
