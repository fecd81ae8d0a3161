#include "commands.hpp"
#include "rows/chunks.hpp"

namespace harmonium::cli {

Outcome data_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  if (!run.out.empty()) require_extension("--out", run.out, {".npy"});
  const auto raw = load_data(run.data.source, run.data.reading);
  detail::require_finite(raw, /*allow_holes=*/raw.sites.has_value());
  const auto data =
      Preprocessing::fit(raw, run.data.preprocessing, arguments.seed()).apply(raw, arguments.seed());
  const auto columns = detail::summarise(data);
  const auto least = columns.least.min().item<double>();
  const auto greatest = columns.greatest.max().item<double>();
  const auto mean = columns.mean.mean().item<double>();
  const bool binary = std::ranges::all_of(detail::row_chunks(data.values), [](const Tensor& x) {
    return ((x == 0) | (x == 1)).all().item<bool>();
  });
  const auto found = (columns.least == columns.greatest).nonzero().flatten();
  const std::vector constant(found.data_ptr<int64_t>(), found.data_ptr<int64_t>() + found.numel());

  Outcome outcome{{{"rows", data.rows()},
                   {"columns", data.values.size(1)},
                   {"shape", data.shape},
                   {"min", least},
                   {"max", greatest},
                   {"mean", mean},
                   {"binary", binary},
                   {"constant_columns", constant},
                   {"column_names", data.column_names},
                   {"labels", data.labels.defined()},
                   {"weights", data.weights.defined()}},
                  fmt::format("{} rows of {} columns{}\nvalues from {:g} to {:g}, mean {:g}; {}\n",
                              data.rows(), data.values.size(1),
                              data.shape.size() > 1 ? fmt::format(" ({})", fmt::join(data.shape, " x ")) : "",
                              least, greatest, mean, binary ? "binary" : "not binary")};
  constexpr size_t most_listed = 12;
  const auto list = [&](const auto& items) {
    return fmt::format("{}{}",
                       fmt::join(items.begin(), items.begin() + std::min(most_listed, items.size()), ", "),
                       items.size() > most_listed ? ", ..." : "");
  };
  outcome.text += constant.empty()
                      ? "no constant columns\n"
                      : fmt::format("{} constant columns: {}\n", constant.size(), list(constant));
  if (!data.column_names.empty()) outcome.text += fmt::format("columns: {}\n", list(data.column_names));
  if (data.labels.defined()) {
    const auto known = data.labels.masked_select(data.labels.isfinite()).to(torch::kDouble);
    outcome.text += fmt::format("{} rows have labels", known.numel());
    if (known.numel() > 0)
      outcome.text +=
          fmt::format(", from {:g} to {:g}", known.min().item<double>(), known.max().item<double>());
    outcome.text += data.label_names.empty() ? "\n" : fmt::format(": {}\n", list(data.label_names));
  }
  if (data.sites) {
    outcome.fields["alphabet"] = data.sites->alphabet;
    outcome.text += fmt::format("an alignment, whose codes stand for {}\n", data.sites->alphabet);
  }
  if (data.weights.defined()) {
    const auto total = data.weights.sum().item<double>();
    outcome.fields[data.sites ? "effective_sequences" : "total_weight"] = total;
    outcome.text += data.sites ? fmt::format("{:.1f} effective sequences\n", total)
                               : fmt::format("weights that sum to {:g}\n", total);
  }
  if (!run.out.empty()) {
    save_npy(run.out, data.values);
    outcome.text += fmt::format("wrote {}\n", run.out);
  }
  return outcome;
}

}  // namespace harmonium::cli
