#include "runs/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "harmonium/report.hpp"

namespace harmonium {
namespace detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

bool make_folder(const fs::path& path) {
  std::error_code error;
  const bool created = fs::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}; choose another --out", path.string(), error.message());
  return created;
}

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

}  // namespace

RunFolder::RunFolder(fs::path path, bool may_hold_run)
    : path_(std::move(path)),
      created_(make_folder(path_)),
      lock_(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (lock_ < 0) fail("cannot open the folder {}; choose another --out", path_.string());
  // The kernel drops the lock when its process dies, so a killed run leaves none behind.
  const bool locked = flock(lock_, LOCK_EX | LOCK_NB) == 0;
  const bool in_use = !locked && errno == EWOULDBLOCK;
  const bool occupied = !may_hold_run && (fs::exists(model_file()) || fs::exists(checkpoint_file()));
  if (in_use || occupied) close(lock_);
  if (in_use) fail("another process is training in {}; wait for it, or choose another --out", path_.string());
  if (occupied)
    fail(
        "{} already holds a run; add --resume to continue it or --overwrite to replace it, or choose another "
        "--out",
        path_.string());
  if (!locked)
    warn(fmt::format("the file system cannot lock {}; make sure that no other process trains there",
                     path_.string()));
}

RunFolder::~RunFolder() {
  if (created_) rmdir(path_.c_str());  // Succeeds only if the run was refused before it wrote anything.
  close(lock_);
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
  if (!changes.empty())
    fail("cannot resume {}: {}. Repeat the run's settings, or start a new run with --init", path_.string(),
         fmt::join(changes, "; "));
  return file;
}

void RunFolder::remove_pictures() const {
  for (const auto& entry : fs::directory_iterator(path_)) {
    if (entry.path().filename().string().starts_with("filters-") && entry.path().extension() == ".png")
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
