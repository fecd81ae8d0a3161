#include "runs/run_folder.hpp"

#include <nlohmann/json.hpp>
#include <regex>

#include "harmonium/report.hpp"
#include "runs/flags.hpp"
#include "runs/run_inputs.hpp"

namespace harmonium {
namespace detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

std::string dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

std::string metrics_table(const std::vector<EpochReport>& history) {
  std::set<std::string> others;
  for (const auto& report : history)
    std::ranges::copy(keys(report.metrics), std::inserter(others, others.end()));
  others.erase("loss");
  ResultTable table{{"epoch", "step", "seconds", "loss"}};
  auto& names = table.header;
  names.insert(names.end(), others.begin(), others.end());
  std::ranges::stable_partition(names,
                                [](const std::string& name) { return !name.starts_with("validation_"); });
  for (const auto& report : history) {
    auto values = report.metrics;
    values.insert({{"epoch", report.epoch},
                   {"step", report.step},
                   {"seconds", std::round(1000 * report.seconds) / 1000}});
    auto& row = table.rows.emplace_back();
    for (const auto& name : names) row.emplace_back(values.contains(name) ? values.at(name) : NAN);
  }
  return table.csv();
}

constexpr std::array own_files{"model.safetensors", "last.safetensors", "checkpoint.safetensors",
                               "settings.json", "metrics.csv"};

}  // namespace

std::vector<Path> inputs_of(const RunSpec& run) {
  const auto& data = run.data;
  std::vector<Path> files;
  for (const auto& source :
       {data.source, data.validation, data.test, data.reading.labels, data.reading.weights,
        data.validation_labels, data.validation_weights, data.test_labels}) {
    if (!source.empty()) files.insert(files.end(), {source, source.substr(0, source.rfind(':'))});
  }
  return files;
}

std::vector<Path> files_of_run(const Path& folder) {
  std::vector<Path> files;
  try {
    auto settings = read_settings(folder);
    for (const auto& input : inputs_of(spec_of(settings)))
      files.push_back(folder / settings["started in"] / input);
  } catch (const Error&) {
    return {};
  }
  for (const auto* name : own_files) files.push_back(folder / name);
  return files;
}

bool is_among_files(const Path& file, const std::vector<Path>& files) {
  std::error_code missing;
  return std::ranges::any_of(files, [&](const Path& other) { return fs::equivalent(file, other, missing); });
}

RunFolder::RunFolder(fs::path path, bool may_hold_run) : path_(std::move(path)), lock_(path_) {
  if (!may_hold_run && (fs::exists(model_file()) || fs::exists(checkpoint_file())))
    fail(
        "{} already holds a run; add --resume to continue it or --overwrite to replace it, or choose another "
        "--out",
        path_.string());
}

std::optional<Settings> RunFolder::saved_settings() const {
  if (!fs::exists(checkpoint_file())) return std::nullopt;
  const auto bytes = read_file(checkpoint_file());
  auto file = naming_file(checkpoint_file(), [&] { return parse_safetensors(bytes); });
  const auto saved = json::parse(file.metadata["settings"], nullptr, /*allow_exceptions=*/false);
  Settings settings;
  for (const auto& [name, value] : saved.items()) {
    if (value.is_string()) settings[name] = value.get<std::string>();
  }
  return settings;
}

std::optional<TensorFile> RunFolder::checkpoint(const Settings& settings,
                                                const std::vector<std::string>& free) const {
  if (!fs::exists(checkpoint_file())) {
    if (fs::exists(model_file())) {
      fail(
          "{} holds a model but no checkpoint to resume; train on with --init {} and another --out, or add "
          "--overwrite instead",
          path_.string(), path_.string());
    }
    return std::nullopt;
  }
  const auto bytes = read_file(checkpoint_file());
  auto file = naming_file(checkpoint_file(), [&] { return parse_safetensors(bytes); });
  const auto saved = json::parse(file.metadata["settings"], nullptr, /*allow_exceptions=*/false);
  if (!saved.is_object())
    fail("{} lacks its settings; start again with --overwrite", checkpoint_file().string());

  // A setting that the checkpoint lacks is newer than the run, and has the default that the run used.
  const auto now = json::parse(dump(settings));
  std::vector<std::string> changes;
  for (const auto& [name, value] : saved.items()) {
    if (std::ranges::find(free, name) != free.end() || now.value(name, json()) == value) continue;
    changes.push_back(
        fmt::format("{} was {} and is now {}", name, dump(value), dump(now.value(name, json()))));
  }
  for (const auto* penalty : {"l2", "l1", "group", "keep-zeros"}) {
    if (now.contains(penalty) && !saved.contains(penalty))
      changes.push_back(fmt::format("{} is new", penalty));
  }
  if (!changes.empty())
    fail("cannot resume {}: {}. Repeat the run's settings, or start a new run with --init", path_.string(),
         fmt::join(changes, "; "));
  return file;
}

void RunFolder::require_not_written(const std::vector<Path>& inputs) const {
  if (is_among_files(path_, inputs)) fail("{} holds the data; choose another --out", path_.string());
  for (const auto* name : own_files) {
    if (is_among_files(path_ / name, inputs))
      fail("{} is both read and written by this run; choose another --out", (path_ / name).string());
  }
}

void RunFolder::remove_leftovers(const std::vector<Path>& inputs) const {
  static const std::regex left_over(
      R"(last\.safetensors|filters-.*\.png|data-[0-9a-f]{12}\.(npy|csv|safetensors))");
  for (const auto& entry : fs::directory_iterator(path_)) {
    if (std::regex_match(entry.path().filename().string(), left_over) && !is_among_files(entry, inputs))
      fs::remove(entry);
  }
}

void RunFolder::save_checkpoint(TensorFile checkpoint, const Settings& settings) const {
  checkpoint.metadata["settings"] = dump(settings);
  write_file(checkpoint_file(), format_safetensors(checkpoint));
}

void RunFolder::save_results(const SavedModel& saved, const Settings& settings,
                             const std::vector<EpochReport>& history) const {
  save_model(model_file(), saved);
  write_file(path_ / "settings.json", dump(settings, 2) + "\n");
  write_file(path_ / "metrics.csv", metrics_table(history));
}

}  // namespace detail

std::map<std::string, std::string> read_settings(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder / "settings.json"))
    throw Error("this is not a run's folder; give what train's --out was");
  const auto saved =
      nlohmann::json::parse(detail::read_file(folder / "settings.json"), nullptr, /*allow_exceptions=*/false);
  if (!saved.is_object()) throw Error("settings.json is damaged; train with --resume to write it again");
  detail::Settings settings;
  for (const auto& [key, value] : saved.items())
    settings[key] = value.is_string() ? value.get<std::string>() : value.dump();
  return settings;
}

std::map<std::string, std::vector<double>> read_curves(const std::filesystem::path& folder) {
  const auto table = load_data(std::filesystem::absolute(folder) / "metrics.csv",
                               {.labels = "epoch", .separator = ",", .header = "yes"});
  const auto numbers = [](const Tensor& column) {
    const auto values = column.contiguous();
    return std::vector(values.data_ptr<double>(), values.data_ptr<double>() + values.numel());
  };
  std::map<std::string, std::vector<double>> curves{{"epoch", numbers(table.labels)}};
  for (int64_t column = 0; const auto& name : table.column_names)
    curves[name] = numbers(table.values.select(1, column++));
  return curves;
}

}  // namespace harmonium
