#include "commands.hpp"
#include "harmonium/inference.hpp"
#include "model/layer.hpp"
#include "training/symmetric.hpp"

namespace harmonium::cli {
namespace {

std::shared_ptr<Objective> objective_of(const RunSpec& run, Model& model) {
  if (!run.objective.empty()) return make_objective(run.objective, model, run.objective_options);
  const std::filesystem::path params = run.model.params;
  const auto folder = std::filesystem::is_directory(params) ? params : params.parent_path();
  if (!std::filesystem::exists(folder / "settings.json") ||
      (folder != params && params.filename() != "model.safetensors"))
    detail::fail("the model has no run to name its objective; give --objective");
  auto settings = read_settings(folder);
  auto options = run.objective_options;
  constexpr std::string_view prefix = "objective.";
  for (const auto& [name, value] : settings) {
    if (name.starts_with(prefix) && !options.has(name.substr(prefix.size())))
      options.set(name.substr(prefix.size()), value);
  }
  return make_objective(settings["objective"], model, options);
}

std::string entry_name(const std::string& parameter, c10::IntArrayRef shape, int64_t place) {
  std::vector<int64_t> index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; place /= shape[axis]) index[axis] = place % shape[axis];
  return index.empty() ? parameter : fmt::format("{}[{}]", parameter, fmt::join(index, " "));
}

}  // namespace

Outcome errors_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  if (!run.out.empty()) require_extension("--out", run.out, {".csv"});
  auto saved = open_model(run.model);
  auto& model = *saved.model;
  const auto data = load_for(saved, run.data, arguments.seed());
  const auto errors = standard_errors(model, *objective_of(run, model), data, arguments.seed());
  const auto reach =
      torch::special_ndtri(torch::full({}, (1 + arguments.level) / 2, torch::kDouble)).item<double>();
  ResultTable table{{"parameter", "estimate", "error", "low", "high"}};
  Outcome outcome{{{"level", arguments.level}}, ""};
  for (const auto& [name, error] : errors) {
    const auto parameter = detail::distinct_parameters(model).at(name);
    // Each pair is listed once.
    const auto side = detail::couples_pairs(model, parameter) ? detail::square_side(parameter) : 0;
    for (const auto& entry : parameter.flatten().nonzero().unbind()) {
      const auto place = entry.item<int64_t>();
      if (side > 0 && place / side > place % side) continue;
      const auto value = parameter.flatten()[place].item<double>(),
                 own = error.flatten()[place].item<double>();
      const auto label = entry_name(name, parameter.sizes(), place);
      table.rows.push_back({label, value, own, value - reach * own, value + reach * own});
      outcome.fields["parameters"][label] = {
          {"estimate", value}, {"error", own}, {"low", value - reach * own}, {"high", value + reach * own}};
    }
  }
  if (!run.out.empty()) save_text(run.out, table.csv());
  outcome.text = run.out.empty() ? table.text()
                                 : fmt::format("wrote {} estimates with {:g}% intervals to {}\n",
                                               table.rows.size(), 100 * arguments.level, run.out);
  return outcome;
}

}  // namespace harmonium::cli
