#include "commands.hpp"
#include "harmonium/autoencoder_module.hpp"
#include "harmonium/formulas.hpp"

namespace harmonium::cli {
namespace {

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

void describe_step(const StepCost& step, Outcome& outcome) {
  outcome.fields.update({{"gradients", step.gradients}, {"terms", json::array()}});
  if (!step.terms.empty())
    outcome.text += fmt::format("\na step of sm or pl costs about {:.1f} plain gradients\n", step.gradients);
  for (const auto& [term, route, gradients, operation, remedy] : step.terms) {
    outcome.fields["terms"].push_back({{"term", term},
                                       {"route", route},
                                       {"gradients", gradients},
                                       {"operation", operation},
                                       {"remedy", remedy}});
    outcome.text += fmt::format("  {:>7.1f}  {}: {}\n", gradients, term, route);
    if (!operation.empty()) outcome.text += fmt::format("{:11}slow because of {}\n", "", operation);
    if (!remedy.empty()) outcome.text += fmt::format("{:11}{}\n", "", remedy);
  }
}

Outcome describe_energy(Model& model) {
  const auto explanation = explain(model);
  Outcome outcome;
  outcome.text += model.hidden_layer().empty() ? "\n\nno hidden units\n" : "\n\np(h|v)\n";
  describe_layer(model.hidden_layer(), explanation.hidden_families, "hidden", outcome);
  outcome.fields["exact"] = explanation.exact;
  if (!explanation.order.empty()) {
    outcome.fields["order"] = explanation.order;
    outcome.text += fmt::format("  coupled, and {}: {}\n",
                                explanation.exact ? "summed out exactly" : "not exact, but sampled in layers",
                                explanation.order);
  }
  outcome.text +=
      !explanation.visible_families.empty()
          ? "p(v|h)\n"
          : fmt::format("p(v|h) does not factorise: {}\n", explanation.routes.at("visible_given").reason);
  describe_layer(model.visible_layer(), explanation.visible_families, "visible", outcome);

  outcome.text += "\nobjective    path     cost of a batch\n";
  for (const auto& name : objective_names(model)) {
    const auto route = explain_objective(model, *make_objective(name, model));
    outcome.fields["objectives"][name] = as_json(route);
    outcome.text += fmt::format("  {:<10} {:<8} {}\n", name, route.path, route.cost);
    if (!route.reason.empty()) outcome.text += fmt::format("{:22}{}: {}\n", "", route.path, route.reason);
  }
  describe_step(explain_step(model), outcome);
  for (const auto& [name, route] : explanation.routes) outcome.fields["routes"][name] = as_json(route);
  outcome.fields["assumed_smooth"] = explanation.assumed_smooth;
  if (explanation.assumed_smooth)
    outcome.text += "\nsmoothness is not checked: assume_smooth vouches for it\n";
  const auto& terms = explanation.routes.at("score_terms");
  if (terms.path == "refused" && explanation.routes.at("score").path != "refused")
    outcome.text += fmt::format("\nsm and ssm are refused: {}\n", terms.reason);
  if (!explanation.exact)
    outcome.text += "\nthe other objectives are refused, since a sampled F would bias them\n";
  return outcome;
}

Outcome describe_stack(const Autoencoder& stack) {
  Outcome outcome{{{"layers", json::array()}}, ""};
  for (const auto& layer : stack.layers()) {
    const auto own = describe_energy(*layer);
    outcome.fields["layers"].push_back(own.fields);
    outcome.text += fmt::format("\n\nlayer {}{}", outcome.fields["layers"].size(), own.text);
  }
  return outcome;
}

}  // namespace

Outcome explain_command(const Arguments& arguments) {
  const auto& out = arguments.run.out;
  if (!out.empty()) require_extension("--out", out, {".tex", ".py"});
  const auto saved = trial_model(arguments.run.model, /*small=*/false);
  const auto* stack = dynamic_cast<const Autoencoder*>(saved.model.get());
  auto outcome = stack != nullptr ? describe_stack(*stack) : describe_energy(*saved.model);
  auto title = "model " + saved.name;
  for (const auto& [name, value] : saved.options.used()) title += fmt::format(" {}={}", name, value);
  const auto formulas = formulas_as_text(*saved.model);
  outcome.fields.update({{"model", saved.name}, {"options", saved.options.used()}, {"formulas", formulas}});
  outcome.text = fmt::format("{}{}\n{}", title, outcome.text, formulas);
  if (arguments.tape) {
    std::string tapes;
    for (const auto& part : stack != nullptr ? stack->layers() : std::vector{saved.model})
      tapes += explain_tapes(*part);
    outcome.fields["tape"] = tapes;
    outcome.text += "\n" + tapes;
  }
  if (out.empty()) return outcome;
  save_text(out, out.ends_with(".py") ? formulas_as_python(saved) : formulas_as_latex(*saved.model));
  outcome.fields["out"] = out;
  outcome.text += fmt::format("\nwrote {}\n", out);
  return outcome;
}

}  // namespace harmonium::cli
