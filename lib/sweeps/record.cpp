#include "sweeps/record.hpp"

#include <nlohmann/json.hpp>

#include "derive/enumerate.hpp"
#include "harmonium/model_file.hpp"
#include "sweeps/measure.hpp"

namespace harmonium::detail {
namespace {

using nlohmann::json;

constexpr int format_version = 1;

/// Earlier releases saved an annealed likelihood without its error, and its log Z may have missed a mode.
void forget_doubtful_likelihoods(CellRecord& record, const Path& folder) {
  for (auto& [split, values] : record.values) {
    std::erase_if(values, [&](const auto& entry) {
      const auto& key = entry.first;
      if (!key.starts_with("loglik") || record.errors.contains(key) ||
          !std::filesystem::exists(folder / "model.safetensors"))
        return false;
      // Both "ais" and "raise" anneal.
      return key.find("ais") != std::string::npos || !enumerable(*load_model(folder).model);
    });
  }
}

}  // namespace

CellRecord CellRecord::read(const Path& folder) {
  const auto file = folder / "cell.json";
  if (!std::filesystem::exists(file)) return {};
  try {
    const auto saved = json::parse(read_file(file));
    if (saved.at("format_version") != format_version)
      fail("{} is of a newer format; use a newer Harmonium", file.string());
    CellRecord record{saved.at("flags"),    saved.at("data"),    saved.at("trained"),
                      saved.at("diverged"), saved.at("seconds"), {}};
    for (const auto& [split, values] : saved.at("values").items()) {
      for (const auto& [key, value] : values.items())
        record.values[split][plain_key(key)] = value.is_null() ? NAN : value.get<double>();
    }
    if (saved.contains("errors")) saved.at("errors").get_to(record.errors);
    forget_doubtful_likelihoods(record, folder);
    return record;
  } catch (const json::exception& error) {
    fail("{} is damaged ({}); delete it, and the cell will be measured again", file.string(), error.what());
  }
}

void CellRecord::write(const Path& folder) const {
  json saved{{"format_version", format_version},
             {"flags", flags},
             {"data", data},
             {"trained", trained},
             {"diverged", diverged},
             {"seconds", seconds},
             {"values", values}};
  if (!errors.empty()) saved["errors"] = errors;
  write_file(folder / "cell.json", saved.dump(2) + "\n");
}

}  // namespace harmonium::detail
