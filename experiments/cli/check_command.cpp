#include <sstream>

#include "commands.hpp"
#include "harmonium/check.hpp"

namespace harmonium::cli {

Outcome check_command(const Arguments& arguments) {
  const auto saved = trial_model(arguments.run.model, /*small=*/true);
  auto& model = *saved.model;
  const auto& objectives = arguments.objectives;
  const bool configured = !arguments.run.objective_options.given().empty();
  if (configured && objectives.size() != 1)
    detail::fail("--set objective.NAME needs exactly one --objective");
  const auto report =
      configured ? check(model, *make_objective(objectives.front(), model, arguments.run.objective_options),
                         arguments.seed())
                 : check(model, {objectives, arguments.seed()});
  auto rows = json::array();
  for (const auto& row : report.rows) {
    rows.push_back({{"check", row.check},
                    {"parameters", row.parameters},
                    {"status", row.status},
                    {"error", row.error},
                    {"tolerance", row.tolerance},
                    {"detail", row.detail}});
  }
  std::ostringstream table;
  table << report;
  return {{{"passed", static_cast<bool>(report)}, {"checks", rows}}, table.str(), report ? 0 : 1};
}

}  // namespace harmonium::cli
