#include "reported_run.hpp"

#include <c10/util/ScopeExit.h>

#include <nlohmann/json.hpp>

#include "data/named.hpp"
#include "data/pictures.hpp"
#include "data/visible_data.hpp"
#include "derive/derivation.hpp"
#include "process.hpp"
#include "util/text.hpp"

namespace harmonium::cli {
namespace {

namespace fs = std::filesystem;

/// The flags by which the run read its data.
Arguments reading_flags(Settings settings) {
  Arguments a;
  a.data = settings["data"];
  a.validation = settings["validation"];
  a.validation_labels = settings["validation-labels"];
  a.validation_weights = settings["validation-weights"];
  a.seed = detail::parse<uint64_t>(settings["seed"]).value_or(0);
  a.preprocessed = settings["preprocessed"] == "true" && !settings["init"].empty();
  a.reading = {.transpose = settings["transpose"] == "true",
               .labels = settings["labels"],
               .weights = settings["weights"],
               .drop_missing = settings["drop-missing"] == "true",
               .separator = settings["separator"],
               .decimal = settings["decimal"],
               .header = settings["header"],
               .skip_lines = detail::parse<int64_t>(settings["skip-lines"]).value_or(0)};
  for (const auto column : detail::split(settings["drop-columns"], ',')) {
    if (!column.empty()) a.reading.drop_columns.emplace_back(column);
  }
  return a;
}

}  // namespace

ReportedRun::ReportedRun(const std::string& folder, const Arguments& arguments, size_t position)
    : name(folder), index(position) {
  if (!fs::exists(fs::path(folder) / "settings.json"))
    detail::fail("this is not a run's folder; give what train's --out was");
  saved = load_model(folder);
  saved.model->eval();
  model().to(chosen_device(arguments));
  const auto text = nlohmann::json::parse(detail::read_file(fs::path(folder) / "settings.json"), nullptr,
                                          /*allow_exceptions=*/false);
  if (!text.is_object()) detail::fail("settings.json is damaged; train with --resume to write it again");
  for (const auto& [key, value] : text.items())
    settings[key] = value.is_string() ? value.get<std::string>() : value.dump();
  metrics = read_metrics(folder);
  read_data(folder, arguments);
}

/// A rough figure: the estimate for training, less its backward pass.
double ReportedRun::seconds_for_a_row(detail::Quantity quantity) const {
  detail::Derivation derivation(model());
  const auto& costs = derivation.analysis().costs(quantity);
  const bool fast = costs.fast && derivation.obstacle(quantity, detail::typical_rows).empty();
  const double speed = model().tensor_options().device().is_cpu() ? 3 : 100;
  return 1e-6 * (fast ? costs.fast.value() : costs.general).microseconds / detail::typical_rows / speed;
}

Dataset ReportedRun::affordable_rows(detail::Quantity quantity, double passes, int64_t most) const {
  constexpr double patience = 20, least_rows = 10;
  const double rows = std::max(least_rows, patience / (passes * seconds_for_a_row(quantity)));
  return data.test.select(torch::arange(std::min({data.test.rows(), most, static_cast<int64_t>(rows)})));
}

void ReportedRun::require_time_for_scores(double rows, const std::string& remedy) const {
  if (model().visible_layer().front().units.discrete()) return;
  const double minutes = rows * seconds_for_a_row(detail::Quantity::score) / 60;
  if (minutes > 5) detail::fail("left out, since it would take about {:.0f} minutes; {}", minutes, remedy);
}

void ReportedRun::keep_pictures(const Dataset& raw) {
  constexpr int64_t most_pictures = 3, longest_side = 160;
  const auto shape = detail::picture_shape(saved.preprocessing.input_shape());
  pictures.clear();
  if (!shape || (raw.pictures.empty() && !detail::picture_shape(raw.shape))) return;
  for (int64_t row = 0; row < std::min(most_pictures, raw.rows()); ++row) {
    auto picture = detail::picture_of(raw, row, shape->front());
    for (const int64_t axis : {1, 2}) {
      const auto side = std::min(longest_side, picture.size(axis));
      picture = picture.narrow(axis, (picture.size(axis) - side) / 2, side);
    }
    pictures.push_back(picture.clone());
  }
}

void ReportedRun::read_data(const std::string& folder, const Arguments& arguments) {
  const auto flags = reading_flags(settings);
  try {
    const auto back = c10::make_scope_exit([here = fs::current_path()] { fs::current_path(here); });
    fs::current_path(fs::path(folder) / settings["started in"]);
    data = read_splits(flags, /*with_test=*/true);
    if (checksum(data.training) != settings["data checksum"])
      detail::fail("'{}' has changed since the run", flags.data);
    if (!flags.preprocessed)
      keep_pictures(data.test.rows() > 0         ? data.test
                    : data.validation.rows() > 0 ? data.validation
                                                 : data.training);
    if (!flags.preprocessed) data = preprocessed(saved.preprocessing, data, flags.seed);
  } catch (const std::exception& error) {
    data = {};
    data_note = fmt::format("none: {}. Give --data", detail::message_of(error));
  }

  if (!arguments.data.empty()) {
    const auto raw = load_data(arguments.data, arguments.reading);
    keep_pictures(arguments.preprocessed ? Dataset() : raw);
    data.test = preprocess_for(saved, arguments, raw);
    data_note = arguments.data;
  } else if (data.test.rows() > 0) {
    data_note = "the test split";
  } else if (data.validation.rows() > 0) {
    data.test = std::exchange(data.validation, {});
    data_note = "the validation rows";
  } else if (data.training.rows() > 0) {
    data.test = std::exchange(data.training, {});
    data_note = "the training rows, since none were held out";
  }
  constexpr int64_t most_rows = 10'000;
  if (data.test.rows() > most_rows) {
    data.test = data.test.select(
        torch::randperm(data.test.rows(), make_generator(arguments.seed)).slice(0, 0, most_rows));
  }
  if (data.test.rows() == 0) return;
  const detail::VisibleData checked(model(), data.test);
  data_note += fmt::format(" ({} rows)", checked.rows());
}

}  // namespace harmonium::cli
