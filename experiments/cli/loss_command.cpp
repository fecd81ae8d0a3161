#include "commands.hpp"

namespace harmonium::cli {

Outcome loss_command(const Arguments& arguments) {
  const bool wants_gradient = !arguments.gradient.empty();
  if (wants_gradient) require_extension("--gradient", arguments.gradient, {".npz"});
  const auto& run = arguments.run;
  auto saved = open_model(run.model);
  auto& model = *saved.model;
  const auto objective = make_objective(run.objective, model, run.objective_options);
  const auto data = whole_rows_for(saved, arguments);
  auto [terms, gradients] =
      wants_gradient ? measure_gradient(model, *objective, data, arguments.seed())
                     : std::pair(measure(model, *objective, data, arguments.seed()), NamedTensors());
  const auto loss = terms.extract("loss").mapped();
  if (!std::isfinite(loss)) detail::fail("the loss is {}: it overflows the type; try --dtype float64", loss);

  if (wants_gradient) save_npz(arguments.gradient, gradients);
  auto text = fmt::format("loss {:.10g}\n", loss);
  for (const auto& [name, value] : terms) text += fmt::format("  {} {:.10g}\n", name, value);
  return marked({{{"loss", loss}, {"terms", terms}, {"rows", data.rows()}}, text}, is_exact(model),
                objective->traits().sum_over_rows ? "this is an estimate from draws of them" : by_mean_field);
}

}  // namespace harmonium::cli
