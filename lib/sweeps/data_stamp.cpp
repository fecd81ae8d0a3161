#include "sweeps/data_stamp.hpp"

#include "data/splits.hpp"
#include "runs/model_defaults.hpp"
#include "runs/run_inputs.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

std::string with_labels(const Dataset& data) {
  return checksum(data) + (data.labels.defined() ? checksum(Dataset(data.labels.unsqueeze(1))) : "");
}

/// A model that cannot be opened is left for its cell to report.
DataSpec sources_of(const RunSpec& run) {
  try {
    return with_model_reading(run).data;
  } catch (const Error&) {
    return run.data;
  }
}

}  // namespace

DataStamps::DataStamps(const Grid& grid, const std::filesystem::path& folder) {
  std::error_code missing;
  for (const auto& cell : std::filesystem::directory_iterator(folder / "cells", missing)) {
    if (!std::filesystem::exists(cell.path() / "settings.json")) continue;
    reader_ = spec_of(read_settings(cell)).data.reading.reader;
    break;
  }
  for (const auto& setting : grid.settings) {
    if (stamps_.contains(data_part(setting))) continue;
    auto sources = sources_of(grid.run_of(setting, 0));
    sources.reading.reader = std::min(sources.reading.reader, reader_);
    const auto data = read_splits(sources);
    if (data.validation.rows() == 0)
      fail("a sweep selects on validation data; add a key such as validation = 0.1");
    stamps_[data_part(setting)] = {with_labels(data.training) + with_labels(data.validation),
                                   data.test.rows() > 0 ? "test " + with_labels(data.test) : ""};
  }
}

}  // namespace harmonium::detail
