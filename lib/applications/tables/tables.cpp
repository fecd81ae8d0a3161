// What a run does for a table: it finds the kinds of the columns, and sizes the model by them.
#include "applications/tables/column_kinds.hpp"
#include "data/raw_table.hpp"
#include "files/staged_file.hpp"
#include "rows/chunks.hpp"
#include "runs/application.hpp"
#include "util/text.hpp"

namespace harmonium::detail {
namespace {

/// Makes holes of the few numbers that lie twenty ranges beyond all the others. They are slips more often
/// than not, and would bend the model around themselves.
void blank_strays(Splits& ready, const Columns& columns) {
  for (int64_t column = 0; column < columns.count(); ++column) {
    const auto cells = ready.training.values.select(1, column);
    const auto sorted = std::get<0>(cells.masked_select(~cells.isnan()).sort());
    if (columns.kind(column) != Columns::Kind::real || sorted.numel() < 4 * fewest_rows_shown) continue;
    const auto low = sorted[fewest_rows_shown - 1], high = sorted[-fewest_rows_shown],
               reach = 20 * (high - low).clamp_min(1);
    for (const auto* part : {&ready.training, &ready.validation}) {
      if (part->rows() == 0) continue;
      const auto x = part->values.select(1, column), strays = (x < low - reach) | (x > high + reach);
      for (const auto& row : strays.nonzero().slice(0, 0, fewest_rows_shown).unbind())
        warn(fmt::format("row {}, {} lies far beyond all the others, so training takes it for a hole",
                         source_row(*part, row.item<int64_t>()), describe_column(*part, column)));
      x.masked_fill_(strays, NAN);
    }
  }
}

class Tables : public Application {
 public:
  void fit_steps(const DataSpec& spec, const Layer& /*visible*/, const TrainingDefaults& defaults,
                 Dataset& raw, Steps& steps) const override {
    if (defaults.reads_labels) {
      require_table(raw);
      std::string name = spec.reading.labels;
      if (!raw.labels.defined()) {
        name = raw.column_names.empty() ? "" : raw.column_names.back();
        warn("there are no --labels, so the last column is taken for them");
        raw = with_labels_from(raw, raw.values.size(1) - 1);
      }
      auto labels = label_column(raw);
      auto& step = steps.last.emplace_back(
          fit_columns(labels, {.source = "", .kinds = {"0=category"}}, Columns::Kind::as_it_is));
      step.kind = "label";
      Columns::keep_texts(step, "words", 1,
                          {name.empty() || parse<int64_t>(name) || file_exists(name) ? "label" : name});
    }
    if (defaults.reads_tables && spec.preprocessing != PreprocessingOptions())
      fail("this model prepares each column by its kind; leave out the flags for preprocessing");
    if (spec.bins != 0 && (!defaults.reads_tables || defaults.keeps_numbers))
      fail("--bins belongs to a model that bins numbers, such as table");
    const bool text = std::ranges::any_of(raw.column_words, [](const auto& words) { return !words.empty(); });
    if (defaults.reads_tables || text || !spec.kinds.empty()) {
      using enum Columns::Kind;
      steps.first.push_back(fit_columns(raw, spec,
                                        !defaults.reads_tables   ? as_it_is
                                        : defaults.keeps_numbers ? real
                                                                 : binned));
      raw.values = Columns(steps.first.front()).encode(raw).slice(1, 0, raw.values.size(1));
      raw.column_words.clear();
    }
  }

  void clean(const TrainingDefaults& defaults, const Preprocessing& steps, Splits& ready) const override {
    if (const auto columns = Columns::of(steps); columns && defaults.keeps_numbers)
      blank_strays(ready, *columns);
  }

  void size_model(const TrainingDefaults& defaults, const Preprocessing& steps, const Dataset& ready,
                  ModelSpec& model) const override {
    auto& options = model.options;
    if (const auto* label = find_step(steps, "label"); label != nullptr && !options.has("classes"))
      options.set("classes", Columns(*label).states(0));
    if (const auto columns = Columns::of(steps); columns && defaults.reads_tables) {
      std::vector<int64_t> states;
      std::string kinds;
      for (int64_t column = 0; column < columns->count(); ++column) {
        states.push_back(columns->states(column));
        const auto kind = columns->kind(column);
        kinds += kind == Columns::Kind::binned ? 'n' : kind == Columns::Kind::real ? 'r' : 'c';
        if (kind == Columns::Kind::real) states.back() = 1;
      }
      for (const auto column : columns->with_spikes()) {
        states.push_back(1 + columns->spikes(column).numel());
        kinds += 'c';
      }
      options.set("states", states).set("kinds", kinds);
      if (!defaults.keeps_numbers && !options.has("rows")) options.set("rows", ready.rows());
    }
  }

  std::vector<std::string> describe(const RunInputs& inputs) const override {
    auto lines = describe_columns(inputs.saved.preprocessing);
    for (auto& line : lines) line.insert(0, "  ");
    if (!lines.empty()) lines.emplace_back("--kinds overrules any of these, as in --kinds COLUMN=category");
    if (!has_holes(inputs.data) || inputs.spec.training.skip_missing) return lines;
    auto holes = inputs.data.values.isnan();
    if (inputs.validation.source_rows.defined())
      holes = torch::cat({holes, inputs.validation.values.isnan()});
    // A number that has spikes is missing only where its extra column is.
    if (const auto coded = Columns::of(inputs.saved.preprocessing))
      holes.index_fill_(1, torch::tensor(coded->with_spikes(), torch::kLong), false);
    if (holes.any().item<bool>()) {
      lines.push_back(fmt::format("{} cells are missing, in {} rows; training draws them from the model",
                                  holes.sum().item<int64_t>(), holes.any(1).sum().item<int64_t>()));
    }
    return lines;
  }
};

const bool runs_tables = register_application<Tables>();

}  // namespace
}  // namespace harmonium::detail
