#include <sstream>

#include "commands.hpp"
#include "harmonium/inference.hpp"
#include "model/layer.hpp"
#include "runs/statistics/assessing.hpp"
#include "runs/statistics/entry_columns.hpp"
#include "training/symmetric.hpp"
#include "util/text.hpp"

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

/// Marks, by parameter, the entries that --entries names, as in "J", "J[0 1]" or "J[0 :]".
NamedTensors marked_entries(const NamedTensors& parameters, const Words& entries) {
  NamedTensors marks;
  for (const auto& text : entries) {
    const auto name = text.substr(0, text.find('['));
    if (!parameters.contains(name))
      detail::fail(
          "--entries names '{}', but the model's parameters are {}; put spaces between indices, as in 'J[0 "
          "1]'",
          name, fmt::join(detail::keys(parameters), ", "));
    const auto& shape = parameters.at(name).sizes();
    auto part = marks.try_emplace(name, torch::zeros(shape, torch::kBool)).first->second;
    std::istringstream indices(
        text.size() > name.size() ? text.substr(name.size() + 1, text.size() - name.size() - 2) : "");
    int64_t axis = 0;
    for (std::string word; indices >> word; ++axis) {
      const auto index = word == ":" ? 0 : detail::parse<int64_t>(word).value_or(-1);
      if (!text.ends_with(']') || axis >= part.dim() || index < 0 || index >= shape[axis])
        detail::fail(
            "--entries names '{}', but {} has the shape {}; count from 0, with spaces, as in 'J[0 1]'", text,
            name, shape.vec());
      if (word != ":") part = part.narrow(axis, index, 1);
    }
    part.fill_(true);
  }
  return marks;
}

/// The places of the entries to list, by parameter. Each coupled pair is listed once, and zeros only if
/// named.
NamedTensors listed_places(Model& model, const Words& entries) {
  auto parameters = detail::distinct_parameters(model);
  std::erase_if(parameters, [](const auto& entry) { return !entry.second.requires_grad(); });
  auto marks = marked_entries(parameters, entries);
  for (const auto& [name, parameter] : parameters) {
    if (entries.empty()) marks[name] = parameter.detach().cpu() != 0;
    if (!marks.contains(name)) continue;
    auto& own = marks[name];
    if (const auto side = detail::square_side(own); detail::couples_pairs(model, parameter))
      own = (own.reshape({side, side}) | own.reshape({side, side}).t()).triu();
    own = own.flatten().nonzero().flatten();
  }
  return marks;
}

/// The standard errors at those places.
NamedTensors errors_at(const NamedTensors& places, Model& model, Objective& objective, const Dataset& data,
                       const Arguments& arguments) {
  NamedTensors errors;
  if (arguments.entries.empty()) {
    for (const auto& [name, all] : standard_errors(model, objective, data, arguments.seed()))
      errors[name] = all.take(places.at(name));
    return errors;
  }
  std::vector<std::pair<std::string, int64_t>> wanted;
  for (const auto& [name, own] : places) {
    for (const auto& place : own.unbind()) wanted.emplace_back(name, place.item<int64_t>());
  }
  const auto parameters = detail::distinct_parameters(model);
  const auto gradient = [&](int64_t k) {
    const auto& [name, place] = wanted[k];
    const auto slope = torch::zeros(parameters.at(name).sizes());
    slope.view(-1)[place] = 1;
    return NamedTensors{{name, slope}};
  };
  const auto all = standard_errors_of(model, objective, data, std::ssize(wanted), gradient, arguments.seed());
  for (int64_t first = 0; const auto& [name, own] : places)
    errors[name] = all.narrow(0, std::exchange(first, first + own.size(0)), own.size(0));
  return errors;
}

}  // namespace

Outcome errors_command(const Arguments& arguments) {
  const auto& run = arguments.run;
  if (!run.out.empty()) require_extension("--out", run.out, {".csv"});
  auto saved = open_model(run.model);
  auto& model = *saved.model;
  const auto data = load_for(saved, run.data, arguments.seed());
  const auto places = listed_places(model, arguments.entries);
  const auto errors = errors_at(places, model, *objective_of(run, model), data, arguments);
  const auto reach =
      torch::special_ndtri(torch::full({}, (1 + arguments.level) / 2, torch::kDouble)).item<double>();
  const auto columns = detail::columns_of_entries(model, places);
  const auto names = detail::names_of_columns(saved);
  ResultTable table{{"parameter", "estimate", "error", "low", "high", "name_i", "name_j"}};
  Outcome outcome{{{"level", arguments.level}}, ""};
  for (const auto& [name, parameter] : detail::distinct_parameters(model)) {
    for (int64_t k = 0; errors.contains(name) && k < errors.at(name).size(0); ++k) {
      const auto place = places.at(name)[k].item<int64_t>();
      const auto value = parameter.flatten()[place].item<double>(), own = errors.at(name)[k].item<double>();
      const auto label = entry_name(name, parameter.sizes(), place);
      Words owners;
      for (const auto column : columns.at(name)[k]) owners.push_back(names.at(column));
      outcome.fields["parameters"][label] = {{"estimate", value},
                                             {"error", own},
                                             {"low", value - reach * own},
                                             {"high", value + reach * own},
                                             {"columns", owners}};
      owners.resize(2);
      table.rows.push_back(
          {label, value, own, value - reach * own, value + reach * own, owners[0], owners[1]});
    }
  }
  if (!run.out.empty()) save_text(run.out, table.csv());
  outcome.text = run.out.empty() ? table.text()
                                 : fmt::format("wrote {} estimates with {:g}% intervals to {}\n",
                                               table.rows.size(), 100 * arguments.level, run.out);
  return outcome;
}

}  // namespace harmonium::cli
