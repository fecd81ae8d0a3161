#include "commands.hpp"
#include "harmonium/derive.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "model/trial_options.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {
namespace {

/// The slowest path among those that the objective uses, and the cost of them all.
Explanation::Route route_of(const Objective& objective, Model& model, const Explanation& explanation) {
  const auto uses = objective.traits().uses;
  if (uses.empty()) return {"unknown", "its traits do not list what it uses"};
  Explanation::Route slowest{"fast", ""};
  std::vector<std::string> costs;
  const auto take = [&](const std::string& quantity, const std::string& purpose) {
    const auto route = explanation.routes.find(quantity);
    if (route == explanation.routes.end()) return;
    if (route->second.path != "fast") slowest = route->second;
    if (!route->second.cost.empty()) costs.push_back(purpose + route->second.cost);
  };
  for (const auto& use : uses) {
    if (use == "log_partition") costs.emplace_back("the same for each state of the smaller layer");
    if (use != "sampler") {
      take(use, "");
    } else if (const auto method = sampler_method(model); method == "gibbs") {
      take("visible_given", "for each Gibbs step the same, and ");
    } else if (method == "single-site") {
      take("flip_differences", "for each sweep of the sampler, ");
    } else if (explanation.routes.at("score").path != "refused") {
      take("score", "for each leapfrog step, ");
    }
  }
  slowest.cost = fmt::format("{}", fmt::join(costs, "; "));
  return slowest;
}

json as_json(const Explanation::Route& route) {
  return {{"path", route.path}, {"reason", route.reason}, {"cost", route.cost}};
}

void describe_layer(const Layer& layer, const std::map<std::string, std::string>& families, const char* side,
                    Outcome& outcome) {
  outcome.fields[side] = json::array();
  for (const auto& [name, units, offset] : layer) {
    const auto family = families.find(name);
    outcome.fields[side].push_back({{"name", name},
                                    {"support", units.support},
                                    {"shape", units.shape},
                                    {"states", units.states},
                                    {"family", family == families.end() ? json() : json(family->second)}});
    outcome.text += fmt::format("  {:<12} {} {}{}\n", name, units.count(), units.support,
                                family == families.end() ? "" : ": " + family->second);
  }
}

}  // namespace

Outcome explain_command(const Arguments& arguments) {
  const auto saved =
      arguments.params.empty()
          ? new_model(arguments, detail::trial_options(model_name(arguments), arguments.model_options))
          : open_model(arguments);
  auto& model = *saved.model;
  const auto explanation = explain(model);
  Outcome outcome{{{"model", saved.name}, {"options", saved.options.used()}}, "model " + saved.name};
  for (const auto& [name, value] : saved.options.used()) outcome.text += fmt::format(" {}={}", name, value);

  outcome.text += model.hidden_layer().empty() ? "\n\nno hidden units\n" : "\n\np(h|v)\n";
  describe_layer(model.hidden_layer(), explanation.hidden_families, "hidden", outcome);
  outcome.text +=
      !explanation.visible_families.empty()
          ? "p(v|h)\n"
          : fmt::format("p(v|h) does not factorise: {}\n", explanation.routes.at("visible_given").reason);
  describe_layer(model.visible_layer(), explanation.visible_families, "visible", outcome);

  outcome.text += "\nobjective    path     cost of a batch\n";
  for (const auto& name : objective_names(model)) {
    const auto route = route_of(*make_objective(name, model), model, explanation);
    outcome.fields["objectives"][name] = as_json(route);
    outcome.text += fmt::format("  {:<10} {:<8} {}\n", name, route.path, route.cost);
    if (!route.reason.empty()) outcome.text += fmt::format("{:22}{}: {}\n", "", route.path, route.reason);
  }
  for (const auto& [name, route] : explanation.routes) outcome.fields["routes"][name] = as_json(route);
  const auto& terms = explanation.routes.at("score_terms");
  if (terms.path == "refused" && explanation.routes.at("score").path != "refused")
    outcome.text += fmt::format("\nsm and ssm are refused: {}\n", terms.reason);
  return outcome;
}

}  // namespace harmonium::cli
