#include "commands.hpp"
#include "samplers/mixture_form.hpp"

namespace harmonium::cli {
namespace {

NoiseOptions noise_options(const Arguments& arguments) {
  return {arguments.noise.levels, arguments.noise.peak, arguments.seed()};
}

}  // namespace

Outcome denoise_command(const Arguments& arguments) {
  if (!arguments.run.out.empty()) require_extension("--out", arguments.run.out, {".csv"});
  auto saved = open_model(arguments.run.model);
  const auto data = whole_rows_for(saved, arguments);
  ResultTable table{{"level", "method", "MSE", "PSNR (dB)"}};
  auto results = json::array();
  for (const auto& [level, method, mse, psnr] : denoise(*saved.model, data, noise_options(arguments))) {
    table.rows.push_back({level, method, mse, psnr});
    results.push_back({{"level", level},
                       {"method", method},
                       {"mse", mse.value},
                       {"mse_standard_error", mse.error},
                       {"psnr", psnr.value},
                       {"psnr_standard_error", psnr.error}});
  }
  if (!arguments.run.out.empty()) save_text(arguments.run.out, table.csv());
  return marked({{{"results", results}, {"rows", data.rows()}}, table.text()}, is_exact(*saved.model),
                by_mean_field);
}

Outcome novelty_command(const Arguments& arguments) {
  if (!arguments.run.out.empty()) require_extension("--out", arguments.run.out, {".npy", ".csv"});
  auto saved = open_model(arguments.run.model);
  const auto data = load_for(saved, arguments.run.data, arguments.seed());
  ResultTable table{{"level", "free energy (nats)", "rise (nats)"}};
  auto results = json::array();
  for (const auto& [level, energy, rise] : novelty(
           *saved.model, with_holes_drawn(*saved.model, data, arguments.seed()), noise_options(arguments))) {
    table.rows.push_back({level, energy, rise});
    results.push_back({{"level", level},
                       {"free_energy", energy.value},
                       {"free_energy_standard_error", energy.error},
                       {"rise", rise.value},
                       {"rise_standard_error", rise.error}});
  }
  if (const auto& out = arguments.run.out; !out.empty()) {
    const auto of_rows = [&](const Dataset& rows) { return novelty_scores(*saved.model, rows); };
    const auto scores = detail::has_mixture_form(*saved.model)
                            ? of_rows(data)
                            : over_holes(*saved.model, data, of_rows, arguments.seed());
    Dataset column(scores);
    column.column_names = {"free_energy"};
    out.ends_with(".npy") ? save_npy(out, scores) : save_rows(out, column);
  }
  return marked({{{"results", results}, {"rows", data.rows()}}, table.text()}, is_exact(*saved.model),
                "each free energy is a variational upper bound");
}

}  // namespace harmonium::cli
