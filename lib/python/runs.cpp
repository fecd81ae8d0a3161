#include "harmonium/runs.hpp"

#include "applications/tables/conditional_query.hpp"
#include "applications/tables/table_file.hpp"
#include "data/coded_columns.hpp"
#include "data/raw_table.hpp"
#include "files/digest.hpp"
#include "files/npy.hpp"
#include "files/staged_file.hpp"
#include "harmonium/arrow.hpp"
#include "harmonium/distribution.hpp"
#include "harmonium/questions.hpp"
#include "harmonium/run_report.hpp"
#include "python/boundary.hpp"
#include "rows/chunks.hpp"
#include "rows/visible_data.hpp"
#include "runs/flags.hpp"
#include "runs/measurements.hpp"
#include "util/random.hpp"

// Files and runs. Settings cross as the flags of `train`, so that they have one parser and one set of
// defaults.
namespace harmonium::python {
namespace {

using detail::parse_run;
using detail::Words;

using SitesState =
    std::tuple<std::string, std::string, std::vector<int64_t>, bool, std::vector<int64_t>, int64_t>;
using StepState = std::tuple<std::string, std::map<std::string, double>, NamedTensors>;
using PreprocessingState =
    std::tuple<std::vector<StepState>, std::vector<int64_t>, Words, int, double, std::optional<SitesState>,
               std::string, std::optional<int64_t>, std::string>;

PreprocessingState state_of(const Preprocessing& preprocessing) {
  std::vector<StepState> steps;
  for (const auto& [kind, settings, arrays] : preprocessing.steps())
    steps.emplace_back(kind, settings, arrays);
  const auto& [reader, peak, sites, missing, first_index, fingerprint] = preprocessing.origin();
  std::optional<SitesState> alignment;
  if (sites)
    alignment = {sites->alphabet, sites->reference, sites->numbers,
                 sites->focused,  sites->columns,   sites->width};
  return {steps,
          preprocessing.input_shape(),
          preprocessing.column_names(),
          reader,
          peak,
          alignment,
          missing,
          first_index,
          fingerprint};
}

Preprocessing from_state(const py::tuple& pickled) {
  // Earlier releases pickled only the first six.
  const py::object state =
      pickled.size() == 6 ? pickled + py::make_tuple("", py::none(), "") : py::object(pickled);
  const auto [saved_steps, shape, names, reader, peak, sites, missing, first_index, fingerprint] =
      state.cast<PreprocessingState>();
  std::vector<Preprocessing::Step> steps;
  steps.reserve(saved_steps.size());
  for (const auto& step : saved_steps) steps.push_back(std::make_from_tuple<Preprocessing::Step>(step));
  return {steps,
          shape,
          names,
          {reader, peak, sites ? std::optional(std::make_from_tuple<Sites>(*sites)) : std::nullopt, missing,
           first_index, fingerprint}};
}

auto as_tuple(const Dataset& data) {
  return std::tuple(data.values, data.labels, data.weights, data.column_names);
}
auto as_tuple(const EpochReport& report) {
  return std::tuple(report.epoch, report.step, report.seconds, report.metrics);
}

auto history_of(const TrainSummary& summary) {
  std::vector<decltype(as_tuple(EpochReport()))> history;
  history.reserve(summary.history.size());
  for (const auto& report : summary.history) history.push_back(as_tuple(report));
  return history;
}

/// The caller's own code draws from the caller's generators, and so does not change a run.
template <typename News>
void tell(const Held& watcher, const char* method, const News& news) {
  const detail::SharedDraws outside_the_run;
  in_python([&] { watcher->attr(method)(news); });
}

/// Calls the methods of a Python `Watcher`.
Observer observer_of(const Held& watcher) {
  return {
      .on_message =
          [=](const std::string& line) { in_python([&] { watcher->attr("message")(py::bytes(line)); }); },
      .on_progress = [=](double share) { tell(watcher, "show", share); },
      .should_stop = [=] { return in_python([&] { return watcher->attr("should_stop")().cast<bool>(); }); }};
}

RunSpec watched_run(const Words& flags, const Held& watcher) {
  auto spec = parse_run(flags);
  spec.training.on_epoch = [=](const EpochReport& report) { tell(watcher, "epoch", as_tuple(report)); };
  return spec;
}

/// Those that are dropped, and not read for labels or weights first.
Words columns_to_blank(const ReadOptions& reading) {
  auto names = reading.drop_columns;
  std::erase_if(names,
                [&](const std::string& name) { return name == reading.labels || name == reading.weights; });
  return names;
}

void bind_files(py::module_& module) {
  py::class_<Preprocessing>(module, "Preprocessing", "Fitted steps that turn raw data into a model's input.")
      .def(py::init())
      .def(
          "apply",
          [](const Preprocessing& steps, const Tensor& rows, uint64_t seed) {
            return steps.apply(rows, seed).values;
          },
          py::arg("rows"), py::arg("seed") = 0, Unlocked())
      .def(
          "invert", [](const Preprocessing& steps, const Tensor& rows) { return steps.invert(rows); },
          py::arg("rows"), Unlocked())
      .def("log_jacobian", [](const Preprocessing& steps) { return detail::log_jacobian(steps); })
      .def_property_readonly("column_names", &Preprocessing::column_names)
      .def(py::pickle([](const Preprocessing& steps) { return py::tuple(py::cast(state_of(steps))); },
                      &from_state));
  module.def(
      "save_model",
      [](const std::filesystem::path& file, const std::string& name,
         const std::map<std::string, std::string>& texts, const std::shared_ptr<Model>& model,
         const Preprocessing& preprocessing, double noise) {
        Options options;
        for (const auto& [option, text] : texts) options.set(option, text);
        save_model(file, {name, options, model, preprocessing, noise});
      },
      Unlocked());
  module.def(
      "open_model",
      [](const Words& flags) {
        const detail::FixedDraws aside(0);
        const auto saved = open_model(parse_run(flags).model);
        auto options = saved.options.given();
        options.insert(saved.options.used().begin(), saved.options.used().end());
        return std::tuple(saved.model, saved.name, options, saved.preprocessing, saved.training_noise);
      },
      Unlocked());
  module.def(
      "load_data",
      [](const Words& flags) {
        const auto data = parse_run(flags).data;
        const auto raw = load_data(data.source, data.reading);
        return as_tuple(Preprocessing::fit(raw, data.preprocessing).apply(raw));
      },
      Unlocked());
  module.def(
      "load_for",
      [](const std::shared_ptr<Model>& model, const Preprocessing& preprocessing, const Words& flags) {
        SavedModel saved{"", {}, model, preprocessing};
        const auto spec = parse_run(flags);
        return as_tuple(load_for(saved, spec.data, spec.training.seed));
      },
      Unlocked());
  module.def(
      "raw_log_densities",
      [](const std::shared_ptr<Model>& model, const Preprocessing& steps, const Words& flags) {
        const auto spec = parse_run(flags).data;
        const auto raw = load_data(spec.source, detail::reading_for(steps, spec.reading)),
                   rows = steps.apply(raw);
        auto densities = detail::log_jacobians(steps, rows, model->visible_layer())
                             .value_or(torch::zeros({}, torch::kDouble)) -
                         novelty_scores(*model, rows);
        if (const auto columns = detail::Columns::of(steps))
          densities += columns->log_density_in_bins(detail::raw_table(steps, raw));
        return densities;
      },
      Unlocked());
  module.def(
      "with_holes_drawn",
      [](Model& model, const Tensor& rows) { return with_holes_drawn(model, rows).values; }, Unlocked());
  module.def(
      "rows_like",
      [](const Model& model, const Tensor& rows, int64_t count) {
        auto generator = make_generator(0);
        const auto& layer = model.visible_layer();
        const auto simple = fit_distribution(
            layer, detail::VisibleData(model, rows, /*allow_holes=*/true).batch(0, rows.size(0)));
        return detail::to_file_columns(layer, simple->sample(count, generator));
      },
      Unlocked());
}

/// Data in memory become staged files, named by their content, so the rest of the library sees only sources.
void bind_memory(py::module_& module) {
  using Staged = std::optional<detail::StagedFile>;
  struct Handle {
    Staged file;
  };
  py::class_<Handle>(module, "StagedFile")
      .def(py::init([](const std::filesystem::path& path) {
        auto handle = std::make_unique<Handle>();
        handle->file.emplace(path);
        return handle;
      }))
      .def_property_readonly(
          "path", [](const Handle& handle) { return handle.file ? handle.file->path.string() : ""; })
      .def("close", [](Handle& handle) { handle.file.reset(); });
  const auto staged = [](const std::filesystem::path& folder, std::string bytes, const char* extension) {
    auto handle = std::make_unique<Handle>();
    const auto name = fmt::format("data-{}.{}", detail::digest(bytes, "SHA256").substr(0, 12), extension);
    handle->file.emplace(folder / name).bytes = std::move(bytes);
    return handle;
  };
  module.def(
      "stage_array", [=](const std::filesystem::path& folder, const Tensor& array, const Words& flags) {
        const auto dropped = parse_run(flags).data.reading;
        auto values = array;
        if (!dropped.drop_columns.empty()) {
          values = array.clone(torch::MemoryFormat::Contiguous);
          const auto table =
              dropped.transpose ? values.view({-1, values.size(-1)}).t() : values.view({values.size(0), -1});
          for (const auto& name : columns_to_blank(dropped)) {
            if (const auto column = detail::find_column(table, name)) table.select(1, *column).zero_();
          }
        }
        return staged(folder, detail::format_npy(values), "npy");
      });
  module.def("stage_table",
             [=](const std::filesystem::path& folder, const py::capsule& stream, const Words& flags) {
               const auto table = from_arrow(*stream.get_pointer<ArrowArrayStream>(),
                                             columns_to_blank(parse_run(flags).data.reading));
               return staged(folder, detail::format_table(table), "safetensors");
             });
}

void bind_training(py::module_& module) {
  module.def("train", [](Model& model, Objective& objective, const Tensor& rows, const MaybeTensor& weights,
                         const MaybeTensor& validation, const Words& flags,
                         const std::vector<std::tuple<std::string, int, double>>& penalties, bool initialise,
                         const py::object& watcher) {
    const auto held = hold(watcher);
    const Call call;
    auto options = watched_run(flags, held).training;
    options.initialise = initialise;
    if (validation) options.validation = *validation;
    for (const auto& [name, kind, strength] : penalties)
      options.penalties.push_back({name, static_cast<Penalty::Kind>(kind), strength});
    options.on_progress = observer_of(held).on_progress;
    Dataset data(rows);
    data.weights = weights.value_or(Tensor());
    const auto summary = train(model, objective, data, options);
    return std::tuple(summary.reason, history_of(summary), summary.kept_epoch);
  });
  module.def("train_with_own_parts", [](Model& model, Objective& objective, const MaybeTensor& validation,
                                        const Words& flags, bool initialise, const py::object& watcher,
                                        const py::object& given) {
    const auto held = hold(watcher), own = hold(given);
    const Call call;
    auto options = watched_run(flags, held).training;
    options.initialise = initialise;
    if (validation) options.validation = *validation;
    const OwnParts parts{
        [&] { return in_python([&] { return own->attr("next_batch")().cast<MaybeTensor>(); }); },
        [&](const std::function<Tensor()>& closure) {
          in_python([&] { own->attr("update")(py::cpp_function([&] { return closure(); }, Unlocked())); });
        },
        [&](const EpochReport& step) {
          in_python(
              [&] { own->attr("stepped")(std::tuple(step.epoch, step.step, step.seconds, step.metrics)); });
        }};
    const auto summary = train(model, objective, parts, options);
    return std::tuple(summary.reason, history_of(summary), summary.kept_epoch);
  });
  module.def("train_run", [](const Words& flags, const std::shared_ptr<Model>& instance,
                             const py::object& watcher) {
    const auto held = hold(watcher);
    const Call call;
    const detail::FixedDraws own_generators(0);  // The run seeds them.
    auto spec = watched_run(flags, held);
    spec.model.instance = instance;
    const auto summary = train_run(spec, observer_of(held));
    const auto& scores = summary.held_out;
    return std::tuple(
        summary.training.reason, history_of(summary.training), summary.training.kept_epoch, summary.finished,
        scores ? std::optional(std::pair(scores->log_likelihood, scores->trivial)) : std::nullopt);
  });
  module.def("config_flags",
             [](const std::string& text) { return detail::run_flags_from(detail::parse_config(text), {}); });
  module.def("write_report",
             [](const Words& runs, const std::string& out, const Words& flags, const Words& skip,
                int64_t steps, const std::string& structure, const py::object& watcher) {
               const auto held = hold(watcher);
               const Call call;
               const detail::FixedDraws aside(0);
               const auto spec = parse_run(flags);
               write_report({.runs = runs,
                             .out = out,
                             .data = spec.data,
                             .skip = skip,
                             .steps = steps,
                             .device = spec.model.device,
                             .seed = spec.training.seed,
                             .structure = structure},
                            observer_of(held));
             });
}

void bind_questions(py::module_& module) {
  const auto question_of = [](const Words& flags, int64_t draws) {
    const auto spec = parse_run(flags);
    return Question{spec.model, spec.data, {.draws = draws}, spec.training.seed};
  };
  module.def(
      "impute",
      [=](const Words& flags, int64_t draws) {
        const detail::FixedDraws aside(0);
        const auto rows = imputed_rows(question_of(flags, draws));
        // The text of each cell, for the columns that are not plain numbers.
        std::vector<std::vector<std::optional<std::string>>> texts(rows.values.size(1));
        const auto value = rows.values.accessor<double, 2>();
        std::vector<bool> are_words;
        for (int64_t column = 0; column < rows.values.size(1); ++column) {
          are_words.push_back(!detail::words_of(rows, column).empty());
          for (int64_t row = 0;
               (are_words.back() || !detail::type_of(rows, column).format.empty()) && row < rows.rows();
               ++row) {
            const auto cell = detail::cell_of(rows, column, value[row][column]);
            texts[column].push_back(std::isnan(value[row][column]) ? std::nullopt
                                                                   : std::optional(readable(cell)));
          }
        }
        return std::tuple(rows.values, rows.column_names, texts, are_words);
      },
      Unlocked());
  module.def(
      "predict",
      [=](const Words& flags, const std::string& target, double level) {
        const detail::FixedDraws aside(0);
        const auto prediction = predict(question_of(flags, 0), target, level);
        const auto& rows = prediction.table.rows;
        using Column = std::vector<std::variant<double, std::string>>;
        std::vector<Column> columns(prediction.table.header.size());
        for (auto& column : columns) column = Column(rows.size());
        for (size_t row = 0; row < rows.size(); ++row) {
          for (size_t i = 0; i < columns.size(); ++i) {
            if (const auto* number = std::get_if<double>(&rows[row].at(i))) {
              columns[i][row] = *number;
            } else {
              columns[i][row] = readable(rows[row][i]);
            }
          }
        }
        return std::tuple(prediction.table.header, std::move(columns), prediction.scores);
      },
      Unlocked());
}

}  // namespace

void bind_runs(py::module_& module) {
  bind_files(module);
  bind_memory(module);
  bind_training(module);
  bind_questions(module);
}

}  // namespace harmonium::python
