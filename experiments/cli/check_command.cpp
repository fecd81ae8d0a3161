#include <sstream>

#include "commands.hpp"
#include "harmonium/check.hpp"
#include "harmonium/registry.hpp"
#include "inputs.hpp"
#include "model/trial_options.hpp"
#include "util/fail.hpp"

namespace harmonium::cli {

Outcome check_command(const Arguments& arguments) {
  const auto saved =
      arguments.params.empty()
          ? new_model(arguments, detail::small_options(model_name(arguments), arguments.model_options))
          : open_model(arguments);
  auto& model = *saved.model;
  const auto& objectives = arguments.checked_objectives;
  const bool configured = !arguments.objective_options.given().empty();
  if (configured && objectives.size() != 1)
    detail::fail("--set objective.NAME needs exactly one --objective");
  const auto report =
      configured ? check(model, *make_objective(objectives.front(), model, arguments.objective_options),
                         arguments.seed)
                 : check(model, {objectives, arguments.seed});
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
