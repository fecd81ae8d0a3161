#include "derive/forward_pass.hpp"
#include "harmonium/measurements.hpp"
#include "util/fail.hpp"

namespace harmonium {

Explanation::Route explain_objective(Model& model, const Objective& objective) {
  const detail::Inspecting inspecting;
  const auto explanation = explain(model);
  const auto uses = objective.traits().uses;
  if (uses.empty()) return {"unknown", "its traits do not list what it uses"};
  if (!explanation.exact && std::ranges::count(uses, "infer_hidden") > 0)
    return {"sampled", "", "the conditional of each layer, in each sweep"};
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
    // An autoencoder of real units may use the score in place of the two conditionals.
    const bool reconstructs = std::ranges::count(uses, "reconstruct") > 0;
    const bool scores =
        std::ranges::count(uses, "score") > 0 && explanation.routes.at("score").path != "refused";
    if (reconstructs && use == (scores ? "reconstruct" : "score")) continue;
    if (use == "reconstruct") {
      if (!explanation.exact) return {"sampled", "", "the conditional of each layer, in each sweep"};
      take("free_energy", "");
      if (explanation.visible_families.empty()) costs.emplace_back("a linear solve");
      if (!explanation.visible_families.empty()) take("visible_given", "to decode, ");
    } else if (use != "sampler") {
      take(use, "");
    } else if (const auto method = sampler_method(model); method == "gibbs") {
      if (model.context_width() == 0) take("visible_given", "for each Gibbs step the same, and ");
    } else if (method == "single-site" || method == "mixed") {
      take("flip_differences", "for each sweep of the sampler, ");
    } else if (explanation.routes.at("score").path != "refused") {
      take("score", "for each leapfrog step, ");
    }
  }
  slowest.cost = fmt::format("{}", fmt::join(costs, "; "));
  return slowest;
}

}  // namespace harmonium
