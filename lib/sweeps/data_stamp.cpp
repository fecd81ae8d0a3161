#include "sweeps/data_stamp.hpp"

#include "data/splits.hpp"
#include "runs/model_defaults.hpp"
#include "util/fail.hpp"

namespace harmonium::detail {
namespace {

std::string with_labels(const Dataset& data) {
  return checksum(data) + (data.labels.defined() ? checksum(Dataset(data.labels.unsqueeze(1))) : "");
}

/// A model that cannot be opened is left for its cell to report.
DataSpec sources_of(const RunSpec& run) {
  try {
    return with_model_defaults(run).data;
  } catch (const Error&) {
    return run.data;
  }
}

}  // namespace

DataStamps::DataStamps(const Grid& grid) {
  for (const auto& setting : grid.settings) {
    if (stamps_.contains(data_part(setting))) continue;
    const auto data = read_splits(sources_of(grid.run_of(setting, 0)));
    if (data.validation.rows() == 0)
      fail("a sweep selects on validation data; add a key such as validation = 0.1");
    stamps_[data_part(setting)] = {with_labels(data.training) + with_labels(data.validation),
                                   data.test.rows() > 0 ? "test " + with_labels(data.test) : ""};
  }
}

}  // namespace harmonium::detail
