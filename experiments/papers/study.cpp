#include "study.hpp"

#include <CLI/CLI.hpp>

#include "evaluation/rows.hpp"
#include "files/npy.hpp"
#include "process.hpp"
#include "sweep/job.hpp"

namespace harmonium::papers {
namespace {

using detail::fail;

bool has_all(const json& row, const json& entries) {
  return std::ranges::all_of(entries.items(),
                             [&](const auto& entry) { return row.at(entry.key()) == entry.value(); });
}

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
  detail::write_file(file, detail::format_npz({{"pictures", pictures.to(torch::kByte)}, {"labels", labels}}));
}

}  // namespace

json Sweep::result(const json& entries) const {
  for (const auto& row : outcome.at("results")) {
    if (has_all(row, entries)) return row;
  }
  fail("{} has no result with {}", folder.string(), entries.dump());
}

std::vector<Path> Sweep::runs(const json& result) const {
  json setting = json::object();
  for (const auto& [key, value] : result.items()) {
    if (value.is_string() && key != "measure") setting[key] = value;
  }
  setting["state"] = "trained";
  std::vector<Path> folders;
  for (const auto& cell : outcome.at("cells")) {
    if (has_all(cell, setting)) folders.push_back(folder / cell.at("folder").get<std::string>());
  }
  return folders;
}

Estimate mean_over_seeds(const std::vector<double>& values) {
  return values.empty() ? Estimate{NAN, NAN} : detail::mean_of(torch::tensor(values, torch::kDouble));
}

Estimate mean_over_runs(const std::vector<Path>& runs, const std::function<double(const Path&)>& measure) {
  std::vector<double> values;
  std::ranges::transform(runs, std::back_inserter(values), measure);
  return mean_over_seeds(values);
}

Chart::Series mean_line(Chart::Series line, const std::vector<Path>& runs,
                        const std::function<json(const Path&)>& measure) {
  std::vector<std::vector<double>> values(line.x.size());
  for (const auto& run : runs) {
    const auto measured = measure(run);
    for (size_t i = 0; i < values.size(); ++i) values[i].push_back(number(measured.at(i)));
  }
  std::ranges::transform(values, std::back_inserter(line.y), mean_over_seeds);
  return line;
}

uint64_t seed_of(const Path& run) {
  return std::stoull(json::parse(detail::read_file(run / "settings.json")).at("seed").get<std::string>());
}

Estimate seconds_an_epoch(const std::vector<Path>& runs) {
  return mean_over_runs(runs, [](const Path& run) {
    const auto totals = curve(run, "seconds");  // from epoch 0
    return totals.back() / static_cast<double>(totals.size() - 1);
  });
}

std::string Study::sweep_table(int64_t seeds, int64_t trimmed_seeds) const {
  std::vector<int64_t> all(seeds_ > 0 ? seeds_ : choose<int64_t>(seeds, trimmed_seeds, 1));
  std::iota(all.begin(), all.end(), 0);
  return fmt::format("[sweep]\nseeds = {}\nsearch-seeds = {}\n", all, choose(all.size(), 1, 1));
}

Sweep Study::sweep(const std::string& name, const std::string& toml, bool timed) {
  const auto file = Path(out_) / (name + ".toml");
  const auto cells = Path(out_) / name;
  detail::write_file(file, toml);
  fmt::print(stderr, "sweep {}\n", file.string());
  auto arguments = cli::parse_words({"sweep", file, "--out", cells, "--device", device_});
  arguments.jobs = timed ? 1 : jobs_;
  arguments.command_line = command_line_;
  const auto outcome = cli::sweep_command(arguments);
  if (outcome.status != 0) throw Error(outcome.text);
  return {cells, json::parse(outcome.fields.dump())};
}

std::map<std::string, std::string> Study::sources(const std::string& set) const {
  const bool colour = set == "cifar10";
  if (!quick_) return {{"data", set}, {"validation", colour ? "0.1" : set + ":validation"}};
  const auto stripes = [&](int64_t rows) {
    const auto file = Path(out_) / fmt::format("{}-stripes-{}.npz", colour ? "colour" : "binary", rows);
    write_stripes(file, rows, colour);
    return file.string() + ":pictures";
  };
  return {{"data", stripes(300)}, {"labels", "labels"}, {"validation", "0.2"}, {"test", stripes(100)}};
}

std::string Study::data_keys(const std::string& set) const {
  std::string keys;
  for (const auto& [key, value] : sources(set))
    keys += fmt::format("{} = {}\n", key == "test" ? "sweep.test" : key, json(value).dump());
  return keys;
}

cli::Splits Study::load(const std::string& set, uint64_t seed) const {
  Words words{"classify", fmt::format("--seed={}", seed)};
  for (const auto& [key, value] : sources(set)) words.push_back(fmt::format("--{}={}", key, value));
  return cli::read_splits(cli::parse_words(words), /*with_test=*/true);
}

json Study::remembered(const Path& file, const std::function<json()>& compute) {
  if (!std::filesystem::exists(file)) detail::write_file(file, compute().dump() + "\n");
  return json::parse(detail::read_file(file));
}

int Study::run(int argc, const char* const* argv, const std::string& title, const Parts& parts) {
  if (cli::assigned_job()) return run_cli(argc, argv);
  Study study(title);
  Words chosen;
  CLI::App app(title);
  app.add_option("--out", study.out_, "The folder for runs and the report; the same command continues it")
      ->required();
  app.add_option("--only", chosen, "The parts to run [all]")
      ->delimiter(',')
      ->check(CLI::IsMember(detail::keys(parts)));
  app.add_flag("--quick", study.quick_, "Go through the motions, on tiny models and generated data");
  app.add_flag("--trim", study.trim_, "Shorten the searches, as for the published tables");
  app.add_option("--seeds", study.seeds_, "How many [the protocol's]")->check(CLI::PositiveNumber);
  app.add_option("--jobs", study.jobs_, "Cells at a time [one on each core]")->check(CLI::PositiveNumber);
  app.add_option("--device", study.device_, "Where cells run: cpu, cuda or cuda:N [cpu]");
  try {
    app.parse(argc, argv);
    study.command_line_.assign(argv, argv + argc);
    cli::set_up_process({});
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
    fmt::print(stderr, "error: {}\n", detail::message_of(error));
    return 1;
  }
}

}  // namespace harmonium::papers
