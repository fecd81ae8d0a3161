#include "sweeps/record.hpp"

#include <nlohmann/json.hpp>

#include "sweeps/measure.hpp"

namespace harmonium::detail {
namespace {

using nlohmann::json;

constexpr int format_version = 1;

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
    return record;
  } catch (const json::exception& error) {
    fail("{} is damaged ({}); delete it, and the cell will be measured again", file.string(), error.what());
  }
}

void CellRecord::write(const Path& folder) const {
  const json saved{{"format_version", format_version},
                   {"flags", flags},
                   {"data", data},
                   {"trained", trained},
                   {"diverged", diverged},
                   {"seconds", seconds},
                   {"values", values}};
  write_file(folder / "cell.json", saved.dump(2) + "\n");
}

}  // namespace harmonium::detail
